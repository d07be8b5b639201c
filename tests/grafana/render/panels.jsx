// The panel plugins are not on npm. These hand data to the components of @grafana/ui that the real ones use.
import * as D from '@grafana/data';
import * as UI from '@grafana/ui';
import { sceneUtils } from '@grafana/scenes';
import { setting } from './host.js';

function Repeated({ panel, draw, ...layout }) {
  const theme = UI.useTheme2();
  const { data, options, fieldConfig, replaceVariables, timeZone, width, height } = panel;
  const values = () =>
    D.getFieldDisplayValues({
      data: data.series,
      reduceOptions: options.reduceOptions,
      fieldConfig,
      replaceVariables,
      theme,
      timeZone,
    });
  return (
    <UI.VizRepeater
      {...layout}
      {...{ width, height }}
      source={data}
      renderCounter={panel.renderCounter}
      orientation={options.orientation}
      getValues={values}
      getAlignmentFactors={D.getDisplayValueAlignmentFactors}
      renderValue={(cell) => draw({ ...cell, theme })}
    />
  );
}

// As in the real panel, where a panel with no title names even a lone value.
const textMode = ({ options, title }) =>
  options.textMode === 'auto' && !title ? 'value_and_name' : options.textMode;

const Stat = (panel) => (
  <Repeated
    panel={panel}
    autoGrid
    itemSpacing={3}
    draw={({ value, ...cell }) => (
      <UI.BigValue
        {...cell}
        {...panel.options}
        textMode={textMode(panel)}
        value={value.display}
        disableWideLayout={!panel.options.wideLayout}
      />
    )}
  />
);

const Empty = ({ fieldConfig }) => (
  <div style={{ display: 'grid', placeItems: 'center', height: '100%', fontSize: 18, opacity: 0.65 }}>
    {fieldConfig.defaults.noValue ?? 'No data'}
  </div>
);
const withGaps = ({ data, timeRange }) =>
  data.series.map((frame) =>
    D.applyNullInsertThreshold({
      frame,
      refFieldPseudoMin: +timeRange.from,
      refFieldPseudoMax: +timeRange.to,
    }),
  );

function addMarks(builder, frames = [], theme) {
  const events = frames.flatMap((frame) => new D.DataFrameView(frame).map((row) => ({ ...row })));
  builder.addHook('draw', (plot) => {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.setLineDash([5, 5]);
    ctx.lineWidth = 2;
    for (const { time, color } of events) {
      const x = plot.valToPos(time, 'x', true);
      if (x < bbox.left || x > bbox.left + bbox.width) continue;
      ctx.strokeStyle = theme.visualization.getColorByName(color);
      ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    }
    ctx.restore();
  });
}

function Lines(panel) {
  const theme = UI.useTheme2();
  const { data, options, timeRange, timeZone, width, height } = panel;
  if (!data.series.length) return <Empty {...panel} />;
  const marks = {
    fieldMap: {},
    indicesOnly: [],
    init: (builder) => addMarks(builder, data.annotations, theme),
  };
  return (
    <UI.TimeSeries
      {...{ timeRange, timeZone, width, height, options }}
      frames={withGaps(panel)}
      legend={options.legend}
      renderers={[marks]}
    />
  );
}

function States(panel) {
  const theme = UI.useTheme2();
  const { data, options, timeRange, timeZone, width, height } = panel;
  if (!data.series.length) return <Empty {...panel} />;
  const frames = withGaps(panel),
    rows = frames.length;
  const names = frames.map((frame) => D.getFieldDisplayName(frame.fields[1], frame, frames));
  const builder = new UI.UPlotConfigBuilder(timeZone);
  builder.addScale({
    scaleKey: 'x',
    isTime: true,
    orientation: 0,
    direction: 1,
    range: () => [+timeRange.from, +timeRange.to],
  });
  builder.addScale({ scaleKey: 'y', orientation: 1, direction: -1, range: () => [0, rows] });
  builder.addAxis({ scaleKey: 'x', isTime: true, placement: 'bottom', timeZone, theme });
  builder.addAxis({
    scaleKey: 'y',
    placement: 'left',
    theme,
    grid: { show: false },
    size: 16 + Math.max(...names.map((name) => UI.measureText(name, 12).width)),
    splits: () => names.map((_, i) => i + 0.5),
    values: () => names,
  });
  builder.addSeries({ scaleKey: 'y', theme, pathBuilder: () => null, showPoints: 'never' });
  builder.addHook('draw', (plot) => {
    const { ctx, bbox } = plot,
      lane = bbox.height / rows,
      tall = lane * options.rowHeight;
    const x = (time) =>
      Math.max(bbox.left, plot.valToPos(Math.min(time ?? Infinity, +timeRange.to), 'x', true));
    ctx.save();
    Object.assign(ctx, {
      font: `500 ${12 * devicePixelRatio}px Inter`,
      textAlign: 'left',
      textBaseline: 'middle',
    });
    frames.forEach(({ fields: [{ values: times }, { values, display, config }] }, row) => {
      const starts = values.flatMap((value, i) => (i && value === values[i - 1] ? [] : [i])),
        middle = bbox.top + lane * (row + 0.5);
      starts.forEach((i, n) => {
        if (values[i] == null) return;
        const { text, color } = display(values[i]),
          left = x(times[i]),
          wide = x(times[starts[n + 1]]) - left;
        ctx.fillStyle = D.colorManipulator.alpha(color, config.custom.fillOpacity / 100);
        ctx.fillRect(left, middle - tall / 2, wide, tall);
        ctx.fillStyle = theme.colors.getContrastText(color, 3);
        if (ctx.measureText(text).width + 4 < wide) ctx.fillText(text, left + 2, middle);
      });
    });
    ctx.restore();
  });
  addMarks(builder, data.annotations, theme);
  return (
    <UI.UPlotChart
      {...{ width, height }}
      config={builder}
      data={[
        [+timeRange.from, +timeRange.to],
        [0, rows],
      ]}
    />
  );
}

const Table = ({ data, width, height, ...panel }) =>
  data.series[0]?.length ? (
    <UI.Table data={data.series[0]} noHeader={!panel.options.showHeader} {...{ width, height }} />
  ) : (
    <Empty {...panel} />
  );

const LINE = {
  drawStyle: 'line',
  lineInterpolation: 'linear',
  lineWidth: 1,
  lineStyle: undefined,
  fillOpacity: 0,
  gradientMode: 'none',
  spanNulls: false,
  insertNulls: false,
  showPoints: 'auto',
  pointSize: 5,
  stacking: undefined,
  axisPlacement: 'auto',
  axisLabel: '',
  axisSoftMin: undefined,
  axisSoftMax: undefined,
  scaleDistribution: { type: 'linear' },
  thresholdsStyle: { mode: 'off' },
  hideFrom: undefined,
};

export function register() {
  const kinds = {
    stat: [Stat, {}],
    timeseries: [Lines, LINE],
    'state-timeline': [States, { fillOpacity: 70, lineWidth: 0 }],
    table: [Table, { align: 'auto', width: undefined, minWidth: 150, wrapText: false, cellOptions: { type: 'auto' } }],
  };
  for (const [pluginId, [component, custom]] of Object.entries(kinds)) {
    const plugin = new D.PanelPlugin(component).setDataSupport({ annotations: true }).useFieldConfig({
      useCustomConfig: (builder) =>
        Object.entries(custom).forEach(([id, value]) => builder.addCustomEditor(setting(id, value))),
    });
    sceneUtils.registerRuntimePanelPlugin({
      pluginId,
      plugin: pluginId === 'stat' ? plugin.setNoPadding() : plugin,
    });
  }
}
