"""One small survey in each format, and the ways in which people save text."""

import re

SGT = """5 # positions
#x z
0 1.5
0 1.5
2 1.25
2 1.25
4 1.5
3 # picks
#s g t
1 5 0.004
3 5 0.0021
5 1 0.0042
"""
SRC_REC = """0 2020 1 2 3 4 5.5 35.1 -120.2 8.5 2.1 3 first 2.0
0 0 AAA 35.3 -120.1 250.0 P 4.25
0 1 BBB 35.0 -120.5 -164.0 S 8.5 0.5
0 0 AAA 35.3 -120.1 250.0 1 second 35.2 -120.3 6.0 P,cr 0.75
1 2020 1 3 3 4 5.5 35.2 -120.3 6.0 2.1 1 second
1 0 AAA 35.3 -120.1 250.0 1 BBB 35.0 -120.5 -164.0 P,cs -1.5 0.25
"""
PHASES = """# 1999 12 31 23 59 59.5 37.25 -121.5 6.5 2.0 0.1 0.2 0.05 101
AAA 1.75 -1.0 P
ZZZ 3.5 0.5 S
# 2000 1 1 0 0 0.5 37.26 -121.51 7.5 2.0 0.1 0.2 0.05 102 E
AAA 1.95 1.0 P EH
"""
STATIONS = "AAA 37.3 -121.6 120.5\nBBB 37.1 -121.4\n"

SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: _separated(text, "\t"),
    "spaces after commas": lambda text: text.replace(",", ", ") if text in (TABLE, QUAKES) else text,
    "blank lines": lambda text: text.replace("\n", "\n\n") if "GAU" not in text else f"\n{text}\n\n",
    "comments": lambda text: "# second pass, 3 May\n" + text + "# the end\n",
    "title": lambda text: "Survey of the café's field\n" + text.rstrip(),
    "title with numbers": lambda text: f"Line 3 2024\n{text}" if text not in (STATIONS, PHASES) else f"Line A3\n{text}",
    "commas": lambda text: _separated(text, ",").replace("\n", ",,\n"),
    "decimal commas": lambda text: _separated(text, ";").replace(".", ","),
    "upper case": str.upper,
}

TABLE = """Shot,Shot X (m),Shot Z (m),Geophone,Geophone X (m),Geophone Z (m),Time (ms),Error (ms)
Süd,0.5,1.5,G1,4.25,1.75,4.5,0.25
Süd,0.5,1.5,G2,1234.5,1.25,812.25,0.5
Nord,2000.5,0.5,G1,4.25,1.75,1100.5,0.75
"""
QUAKES = """event,origin_time,ev_lat,ev_lon,ev_depth,station,st_lat,st_lon,st_elev,phase,arrival_time
a,2020-01-13T03:04:05.5,35.1,-120.2,8.5,AAA,35.3,-120.1,250.5,P,2020-01-13T03:04:09.75
a,2020-01-13T03:04:05.5,35.1,-120.2,8.5,BBB,35.0,-120.5,-164.5,S,2020-01-13T03:04:14
b,2020-02-03T23:59:58,35.2,-120.3,6.5,AAA,35.3,-120.1,250.5,P,2020-02-04T00:00:02.25
"""
GEO_EAS = """Crosshole radar
5
sx
sdepth
rx
rdepth
time (ns)
0 2.5 5 1.25 39.5
0 2.5 5 1.75 38.25
"""
OBSERVATIONS = """AAA ? HNZ ? P ? 20181130 1729 58.5 GAU 1.0e-02 0 0 0 1 > 6.7
BBB ? BHZ ? S -0 20181130 1730 1.25 GAU 2.0e-02 0 0 0 0.5 > 7.9

AAA ? BHZ ? P U 20181201 0005 2.5 GAU 0.1 -1 -1 -1
"""
GTSRCE = "#GTSRCE label\nGTSRCE AAA LATLON 61.25 -149.5 0 0.028\nGTSRCE BBB LATLONDM 61 30.0 N 150 15.0 W 0.1 0.3\n"
CNV = """99 1 2  3 4  5.50 42.5000S  17.2500W   8.50   2.10    120      0.05
8X01P0  4.50AP1 S2124.75AP1 P4 70.00

221112 0000  0.00  3.1100N 122.8700E 142.00   3.60
8X01P0 14.25

9999
"""
VS = "1996 0 3.0\n0 2 4.0\n-2.0 2 0.0\n0.0 5.5 1\n4.0 12.25 0\n6.0 1 0.0\n0.0 12.5 1\n0 0\n 0\n 0 0\n"

SURVEYS = {
    "sgt": (SGT,),
    "seisimager": (VS,),
    "src_rec": (SRC_REC,),
    "hypodd": (PHASES, STATIONS),
    "table": (TABLE,),
    "quakes": (QUAKES,),
    "geo-eas": (GEO_EAS,),
    "nonlinloc": (OBSERVATIONS, GTSRCE),
}


def _separated(text, separator):
    return text.replace("," if text in (TABLE, QUAKES) else " ", separator)


def numbers(picks):
    frames = picks.sources[list(picks.axes)], picks.receivers[list(picks.axes)], picks.table.select_dtypes("number")
    return [frame.drop(columns="line", errors="ignore").to_numpy(float) for frame in frames]


def damaged(rng, texts):
    """With up to three words or separators replaced."""
    junk = ["", "\n", "#", "-1", "nan", "1e999", "x", "1e30", ";", ",", '"', "²", "0", "1,5", "#: a=b", "9" * 30]
    files = [re.split(r"([ ,\n])", text) for text in texts]
    for _ in range(rng.integers(1, 4)):
        words = files[rng.integers(len(files))]
        words[rng.integers(len(words))] = rng.choice(junk)
    return list(map("".join, files))


CONTROL = """cccccccccccccccc
c INPUT PARAMETERS
cccccccccccccccc
crust.dat      c: data file
3 4 2          c: nx ny nz
32.0 99.5      c: goxd gozd
1.0 0.5        c: dvxd dvzd
20             c: max(sources, receivers)
2              c: kmaxRc (followed by periods)
5 10
0              c: kmaxRg
0              c: kmaxLc
1              c: kmaxLg
25
0              c: synthetic flag
"""
DISPERSION = """# 30.0 100.0 2 2 0
31.0 100.0 3.0
32.0 100.0 3.2
# 31.0 100.0 1 1 1
32.0 100.0 3.5
"""
