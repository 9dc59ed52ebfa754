"""The same sweep from Python: python sweep_digits.py"""

from digits import Digits

import sweeper

results = sweeper.run(Digits, budget="5m", trials=4)
print(results.dataframe()[["status", "width", "batch_size", "metric", "epoch_time_s", "front"]])
if results.pick:
    print(f"Trial {results.pick.number} is the pick, with {results.pick.metric:.3f}.")
