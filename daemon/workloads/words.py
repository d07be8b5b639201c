"""Words that the generators build items from. Changing them changes every workload's version."""

NAMES = """
    Ada Bruno Carla Dmitri Elena Farid Greta Hugo Ines Jonas Kira Luca Mona Nils Olga Pablo Quinn Rosa
    Samir Tessa Umar Vera Walter Xenia Yusuf Zora Amir Bella Colin Dana Edgar Fiona
""".split()

CITIES = """
    Lisbon Oslo Cairo Lima Tokyo Dublin Vienna Madrid Prague Sydney Boston Geneva Naples Denver Athens
    Berlin Seoul Quito Dallas Warsaw
""".split()

COLOURS = """
    red blue green yellow black white brown purple orange silver pink golden
""".split()

THINGS = """
    lamp chair kettle ladder basket hammer pillow mirror candle bucket carpet helmet jacket bottle camera
    wallet guitar blanket shovel clock
""".split()
