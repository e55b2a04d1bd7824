"""Named settings. Those that Monty has carry its names."""

from typing import Any, NamedTuple

YCB_77 = """mug bowl potted_meat_can master_chef_can i_cups spoon b_cups pitcher_base knife b_marbles h_cups strawberry
power_drill padlock golf_ball hammer softball orange c_lego_duplo c_toy_airplane b_lego_duplo banana nine_hole_peg_test
tomato_soup_can baseball g_cups gelatin_box lemon plum racquetball plate pudding_box e_cups apple j_cups foam_brick
large_marker peach phillips_screwdriver a_toy_airplane e_lego_duplo sugar_box a_colored_wood_blocks c_cups pear f_cups
wood_block d_lego_duplo b_toy_airplane b_colored_wood_blocks g_lego_duplo a_lego_duplo mini_soccer_ball medium_clamp
a_marbles extra_large_clamp d_cups e_toy_airplane adjustable_wrench rubiks_cube f_lego_duplo a_cups skillet_lid sponge
tennis_ball spatula d_toy_airplane chain scissors mustard_bottle bleach_cleanser tuna_fish_can cracker_box fork
large_clamp dice flat_screwdriver""".split()  # noqa: SIM905


class Preset(NamedTuple):
    about: str
    layers: tuple[dict[str, Any], ...]  # Merged in order.


DEFAULT = "data_collection"
PRESETS = {
    "data_collection": Preset("Explore the built-in objects, or yours, and save what was sensed", ()),
    "data_collection_77obj": Preset("The same on 77 YCB objects", ({"objects": YCB_77},)),
}
