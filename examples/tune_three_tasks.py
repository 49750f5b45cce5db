"""Tuning on three tasks: stop and resume, widen the grid, and export a figure and a table."""

import vfa_jax as vfa

FOLDER = "runs/three_tasks"
TASKS = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"]


def config(step_sizes):
    return {
        "features": {"name": "tile_coding", "tilings": 8, "tiles": 6, "hash_size": 4096},
        "agent": {"name": "sarsa", "trace": "replacing", "epsilon": 0.02},
        "steps": 40_000,
        "points": 20,
        "seeds": 8,
        "sweep": {
            "env.name": TASKS,
            "agent.step_size": step_sizes,
            "agent.trace_decay": [0.0, 0.9],
        },
    }


step_sizes = [0.002, 0.004, 0.008]
vfa.sweep(config(step_sizes), out=FOLDER, shard="0/2")  # half of the runs, as after Ctrl-C
if (done := vfa.load(FOLDER).get("ran")) is not None:  # a finished folder has no such variable
    print(f"Stopped after {done.sum().item()} of {done.size} runs.")

results = vfa.sweep(config(step_sizes), out=FOLDER)  # carries on from there
print(vfa.stats.best(results).to_string())  # `edge` says where the grid is too narrow

results = vfa.sweep(config([*step_sizes, 0.016, 0.032, 0.064, 0.128]), out=FOLDER)
best = vfa.stats.best(results)
print(best.to_string())
print(vfa.stats.best(vfa.stats.across_tasks(results)).to_string())  # one setting for all three

figure, axes = vfa.plot.subplots(1, len(TASKS))
for task, ax in zip(TASKS, axes, strict=True):
    vfa.plot.sensitivity(results.sel(env=task), "step_size", by="trace_decay", ax=ax)
    vfa.plot.title(ax, task)
vfa.plot.save(figure, "paper/sensitivity.pdf")
vfa.stats.to_latex(best, "paper/best.tex")
