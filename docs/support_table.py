"""Print the table of supported estimators, for estimators.md, from the planner's own rules."""

from pytest_gpuaccel.engine.registry import supported_estimators

print("| Estimator | Methods on the GPU | Falls back for |\n|---|---|---|")
for name, support in sorted(supported_estimators().items()):
    methods = ", ".join(f"`{method}`" for method in sorted(support.methods))
    refusals = "; ".join(f"`{rule.attribute}`: {rule.refused}" for rule in support.rules)
    print(f"| `{name}` | {methods} | {refusals} |")
