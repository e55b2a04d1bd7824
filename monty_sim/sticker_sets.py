"""The names of Monty's compositional objects with stickers (COWS), in the orders of its experiments."""

SHAPES = ["001_cube", "006_disk", "011_cylinder", "016_sphere", "023_mug"]
LOGOS = ["021_logo_tbp", "022_logo_numenta"]
LONE_STICKERS = [*LOGOS, "028_square", "029_circle", "030_triangle", "031_star", "032_heart"]
SMALL = """
001_cube 006_disk 002_cube_tbp 004_cube_numenta 007_disk_tbp 009_disk_numenta 011_cylinder 016_sphere 023_mug
012_cylinder_tbp_horz 014_cylinder_numenta_horz 017_sphere_tbp 019_sphere_numenta 024_mug_tbp_horz 026_mug_numenta_horz
013_cylinder_tbp_vert 015_cylinder_numenta_vert 025_mug_tbp_vert 027_mug_numenta_vert
""".split()  # noqa: SIM905

# Each word is an object's six stickers, in two letters each.
_SIXES = """
sqcisqcistci trcihecihest stsqsqstcitr trcisttrtrst sthesqtrsqsq sttrsqhecitr hecistcistst sqtrstcicici hestcisqstsq
sqtrsqhestsq stststhesqci trhesqtrsqci hetrsqcitrhe trstststsqci sqsqtrstcici hetrststtrsq cisqsttrstci sqtrcisqsttr
hetrhesqsqtr hestsqstsqsq hehesttrstsq ciststcistci hecisthecici sqsqhecihesq ciststtrhest sqtrsqcisqst hesthesthest
cihecistheci hesqsqcicisq trhehetrcitr cicisqtrsqci stcisqhesthe hesqcitrhehe trsqtrcitrci stcicistcitr hesthecitrsq
hesqtrtrsqtr cihecicisthe cicicisqhest ststtrsqsthe sqhetrtrsqst trtrhetrtrtr hetrsqtrsqtr cihehetrtrst sqhestsqhest
trhehesttrhe cisqstststhe sqsqtrsqtrhe ststsqsqheci citrtrtrstst stsqtrcistci cistststcist trstsqhecici sqcitrsthetr
hesthesqstst stsqcitrtrtr hetrtrhesqsq hehehehetrsq trtrhehecisq cicicihesqhe cisqhehesthe hetrhehehetr cicisqcihest
hehesqtrtrsq sqsttrcisttr stsqstsqstci sqstststhesq hestsqstsqhe trhesqhetrhe hesqhesqcihe sqsttrsqcist citrsttrstsq
hesqhehetrci trtrhehesqst hecisqhehesq cicisqsttrhe trsqtrsqstsq stsqhehecist sqhehetrsthe trhecihesthe hesqststtrhe
trstcicistci cihetrsqcist ciciststcisq cisqhetrcisq cisqsttrhetr ciststcihetr trcitrsqhesq sqcisthetrhe sthecicihesq
trcitrtrtrsq cihesqtrheci sqcistcitrst hesqsqhesqtr cisttrsthehe citrhesthest cisttrcihest sqtrtrsttrhe sttrstsqsqtr
sqciheststci
""".split()  # noqa: SIM905
_CYCLE = "cube", "cylinder", "disk", "mug", "sphere"
SIX_STICKERS = [
    "_".join([str(101 + index), _CYCLE[index % 5], *(word[at : at + 2] for at in range(0, 12, 2))])
    for index, word in enumerate(_SIXES)
]
LARGE_LEARNED = SMALL + SIX_STICKERS
LARGE_TESTED = sorted(LARGE_LEARNED)

# The twins whose stickers are moved. As a run's `textures`, this shows each twin under its original's name.
RANDOM_LOCS = {name: f"{name}_random_locs" for name in SIX_STICKERS}

WITH_STICKERS = frozenset([*LARGE_LEARNED, *LONE_STICKERS, *RANDOM_LOCS.values()])
