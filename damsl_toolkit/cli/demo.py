from damsl_toolkit.cli import options as o
from damsl_toolkit.cli.evaluate import print_results

MOST_THREADS = 8
"""Its batches are small, and more threads would only wait for each other."""


def demo(episodes: o.Episodes = 12, as_json: o.Json = False) -> None:
    """Compare DAMSL, its ablation and the booster on digits. Downloads two ResNet18s (90 MB)."""
    from joblib import cpu_count

    from damsl_toolkit.evaluation.api import evaluate

    recipes = ["damsl-pretrained", "l-ensem-pretrained", "booster-pretrained"]
    # In one process, since each worker would take another 1.5 GB of a machine that may be small.
    threads = min(cpu_count(only_physical_cores=True), MOST_THREADS)
    results = evaluate(recipes, "digits", episodes=episodes, workers=1, threads=threads)
    print_results(results, as_json)
    if not as_json:
        print("Next, your own class folders: damsl-toolkit evaluate fast --data FOLDER")
