#!/bin/bash
# Checkpoints and requeues at the time limit, on preemption, and when the cluster fails:
#   sbatch --nodes 4 --gpus-per-node 4 --time 12:00:00 requeue.sh --nproc-per-node 4 -- python train.py
# On USR1 or TERM the program must save a checkpoint and exit with status 75, and it must resume from that
# checkpoint when it starts (examples/train.py --save-on-signal does).
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -u
save_seconds=${SAVE_SECONDS:-300}
most_requeues=${MOST_REQUEUES:-20}
report=hpclaunch-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}.json

srun hpclaunch --warn-before "$save_seconds" --shutdown-timeout "$save_seconds" --report "$report" "$@"
status=$?

# srun gives the highest status of its tasks, which is 137 if an agent was killed; the report has the job's.
# A report with no status means that the head itself was lost.
if [[ -f $report ]]; then
  status=$(sed -n 's/^  "status": \([0-9]*\).*/\1/p' "$report")
  status=${status:-75}
fi

# TERM comes of scancel as well as of preemption, and a cancelled job must stay cancelled.
job=$(scontrol show job "$SLURM_JOB_ID")
if [[ $job == *JobState=RUNNING* ]] && { ((status == 75)) || { ((status == 143)) && [[ $job == *PreemptTime=2* ]]; }; }; then
  if ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    echo "requeueing after status $status" >&2
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "not requeueing: MOST_REQUEUES is $most_requeues" >&2
  fi
fi
exit "$status"
