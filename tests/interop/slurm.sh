#!/bin/bash
# Submits a job to a private one-node Slurm, and waits for it. Array task 1 is killed once it has
# committed a few episodes, and requeued.
#
#   slurm.sh SCRIPT ARGUMENT...
#
# It needs root. Everything runs in namespaces of its own, with loopback as the only network, and
# ends when this script does.
set -euo pipefail
if [[ $$ != 1 ]]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi
hostname localhost
ip link set lo up
# With 127.0.0.1 alone, Slurm resolves no address.
ip address add 127.0.0.2/8 dev lo

dir=$PWD/slurm
mkdir -p "$dir/state" "$dir/spool"
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.sock,cred_expire=5
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

await() {
    until "$@" 2>/dev/null; do
        ((SECONDS < 240)) || { echo "gave up waiting for: $*"; tail "$dir"/*.log slurm-*.out; exit 1; } >&2
        sleep 0.1
    done
}
is_empty() { [[ -z $("$@" || echo failed) ]]; }
has_episodes() { [[ $(sqlite3 -readonly "$1" 'SELECT count(*) >= 3 FROM episodes') == 1 ]]; }

(umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.sock" \
    --pid-file="$dir/munge.pid" --seed-file="$dir/munge.seed" &>"$dir/munged.log" &
await test -S "$dir/munge.sock"
slurmctld -D &>"$dir/slurmctld.log" &
slurmd -D &>"$dir/slurmd.log" &

# The model is outside this network, behind a socket.
socat TCP-LISTEN:8000,bind=127.0.0.1,fork,reuseaddr UNIX-CONNECT:model.sock &>"$dir/socat.log" &

job=$(sbatch --parsable "$@")
await has_episodes rollbook.1-of-4.db
own_id=$(squeue --noheader --jobs="${job}_1" --format=%A)
for pid in $(scontrol listpids "$own_id" | awk 'NR > 1 { print $1 }'); do
    [[ $(cat "/proc/$pid/comm" 2>/dev/null) != rollbook ]] || kill -KILL "$pid"
done
await is_empty squeue --noheader --jobs="${job}_1"
touch killed
scontrol requeue "${job}_1"
# Slurm would make a requeued job wait longer. With no wait at all, it may fail the job unstarted.
sleep 3
await scontrol update JobId="${job}_1" StartTime=now
await is_empty squeue --noheader
scontrol show job "${job}_1"
tail "slurm-${job}_1.out"
