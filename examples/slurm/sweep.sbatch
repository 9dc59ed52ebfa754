#!/bin/bash
# A sweep that outlasts Slurm's time limit: it stops in time, requeues itself and resumes.
#
#   sbatch sweep.sbatch results/long action_recognition --data /data/clips --budget 24h
#
# The first argument is the sweep's folder, on a disk that every node sees. The rest goes to
# `sweeper run`. Time in the queue does not count against the budget. Submit it from the environment
# that has sweeper, or name the program in the variable SWEEPER.
#
#SBATCH --job-name=sweeper
#SBATCH --nodes=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

set -u
folder=${1:?usage: sbatch sweep.sbatch FOLDER TASK [OPTIONS OF sweeper run]}
shift
sweeper=${SWEEPER:-sweeper}

# USR1 warns of the time limit. TERM comes from scancel or a preemption, which decide by themselves
# whether the job runs again.
signalled='' pid=''
stop() {
    signalled=$1
    if [[ -n $pid ]]; then kill -TERM "$pid" 2>/dev/null; fi
}
trap 'stop USR1' USR1
trap 'stop TERM' TERM

if [[ -e $folder/journal.db ]]; then
    command=("$sweeper" resume "$folder")
else
    command=("$sweeper" run --out "$folder" "$@")
fi

# In the background, since bash runs a trap only between commands or in `wait`.
"${command[@]}" &
pid=$!
if [[ -n $signalled ]]; then stop "$signalled"; fi
# A trap ends `wait` early, while the sweep is still writing its results.
while kill -0 "$pid" 2>/dev/null; do wait "$pid"; done
wait "$pid"
status=$?

# 130 means stopped with budget left. A sweep that finished or failed is not requeued, nor one that
# `sweeper stop` ended.
if [[ $signalled == USR1 && $status == 130 ]]; then
    if [[ ! -e $folder/journal.db ]]; then
        echo "The sweep had not begun when its time ran out. Ask for a longer --time." >&2
        exit 1
    fi
    echo "Stopped before the time limit. Requeueing job $SLURM_JOB_ID."
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
