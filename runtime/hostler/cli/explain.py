"""``hostler explain``."""

from hostler.cli.inputs import read_inputs
from hostler.cli.options import Options
from hostler.cli.output import print_json
from hostler.planning.explain import explain as explain_pods


async def explain(*, options: Options = Options()) -> bool:
    """Why here, or why nowhere?"""
    inputs = await read_inputs(options)
    found = await explain_pods(inputs.objects, inputs.profiles, inputs.settings)
    print_json({"pods": found})
    return all(each.node for each in found)
