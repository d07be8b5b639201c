// Dashboard JSON to a scene. The address chooses: ?dashboard=overview&from=now-10d&to=now&theme=light&var-tier=local
import { createRoot } from 'react-dom/client';
import { BrowserRouter } from 'react-router-dom';
import { createTheme, ThemeContext } from '@grafana/data';
import { initPluginTranslations } from '@grafana/i18n';
import { config } from '@grafana/runtime';
import * as S from '@grafana/scenes';
import { GlobalStyles, PortalContainer } from '@grafana/ui';
import { install, isIdle } from './host.js';
import { register } from './panels.jsx';

const address = new URLSearchParams(location.search);
const theme = (config.theme2 = createTheme({ colors: { mode: address.get('theme') ?? 'dark' } }));
const VARIABLES = { query: S.QueryVariable, custom: S.CustomVariable, datasource: S.DataSourceVariable };

function variable({ type, current, multi, ...rest }) {
  const chosen = address.get(`var-${rest.name}`);
  return new VARIABLES[type]({
    ...rest,
    isMulti: multi,
    pluginId: rest.query,
    value: chosen ?? current.value,
    text: chosen ?? current.text,
  });
}

function cell({
  id,
  type,
  gridPos: { x, y, w, h },
  title = '',
  description,
  options,
  fieldConfig,
  transparent,
  datasource,
  targets,
  maxDataPoints,
  interval,
  transformations = [],
}) {
  const queries = new S.SceneQueryRunner({
    datasource,
    queries: targets,
    maxDataPoints,
    minInterval: interval,
    maxDataPointsFromWidth: true,
  });
  const body = new S.VizPanel({
    key: `panel-${id}`,
    pluginId: type,
    title,
    description,
    options,
    fieldConfig,
    hoverHeader: !title,
    displayMode: transparent ? 'transparent' : 'default',
    $data: new S.SceneDataTransformer({ $data: queries, transformations }),
  });
  return new S.SceneGridItem({ x, y, width: w, height: h, body });
}

async function main() {
  await initPluginTranslations('harness');
  install();
  register();
  const json = await (await fetch(`/dashboards/${address.get('dashboard')}.json`)).json();
  const layers = json.annotations.list.map(
    (query) =>
      new S.dataLayers.AnnotationsDataLayer({
        name: query.name,
        query,
        isEnabled: query.enable,
        isHidden: query.hide || !!query.placement,
      }),
  );
  const scene = (window.scene = new S.EmbeddedScene({
    $timeRange: new S.SceneTimeRange({
      from: address.get('from') ?? json.time.from,
      to: address.get('to') ?? json.time.to,
      timeZone: json.timezone,
    }),
    $variables: new S.SceneVariableSet({ variables: json.templating.list.map(variable) }),
    $data: new S.SceneDataLayerSet({ layers }),
    controls: [
      new S.VariableValueSelectors({}),
      new S.SceneControlsSpacer(),
      new S.SceneTimePicker({}),
      new S.SceneRefreshPicker({ refresh: '' }),
    ],
    body: new S.SceneGridLayout({ isDraggable: false, isResizable: false, children: json.panels.map(cell) }),
  }));
  const root = createRoot(document.getElementById('root'));
  const show = (children) =>
    root.render(
      <ThemeContext.Provider value={theme}>
        <GlobalStyles />
        <BrowserRouter>{children}</BrowserRouter>
        <PortalContainer />
      </ThemeContext.Provider>,
    );
  await Promise.all(
    [
      [400, 'Regular'],
      [500, 'Medium'],
    ].map(async ([weight, name]) =>
      document.fonts.add(
        await new FontFace('Inter', `url(/public/fonts/inter/Inter-${name}.woff2)`, { weight }).load(),
      ),
    ),
  );
  show(
    <div style={{ padding: 16, minHeight: 600, display: 'flex', flexDirection: 'column' }}>
      <h4>{json.title}</h4>
      <p style={{ opacity: 0.65 }}>Drawn with Grafana's libraries, not by its server.</p>
      <scene.Component model={scene} />
    </div>,
  );
  // A panel is `Done` once its annotations have come, even if its own query has not.
  window.settled = () =>
    isIdle() &&
    S.sceneGraph
      .findAllObjects(scene, (o) => o instanceof S.SceneQueryRunner)
      .every((o) => ['Done', 'Error'].includes(o.state.data?.state));
}
main();
