#!/usr/bin/env bash
# Run a command beside a one-node Slurm cluster, in a network namespace of its own. Needs root, and Debian's
# slurmctld, slurmd, slurm-client, munge and iproute2.
# usage: tests/with_slurm.sh COMMAND...
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
if [[ ${1:-} != --inside ]]; then
  exec unshare -n bash "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo
dir=$(mktemp -d /tmp/dellk-slurm.XXXXXX)
chmod 755 "$dir"
trap 'scancel --user=root 2>/dev/null; kill $(jobs -p) 2>/dev/null; wait; rm -rf "$dir"' EXIT
host=$(uname -n | cut -d. -f1)
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc --all) RealMemory=16000
PartitionName=main Nodes=$host Default=YES State=UP
CONF

head -c 1024 /dev/urandom >"$dir/munge.key"
chmod 400 "$dir/munge.key"
munged --foreground --force --socket="$dir/munge.socket" --key-file="$dir/munge.key" \
  --pid-file="$dir/munged.pid" --seed-file="$dir/munged.seed" >"$dir/daemons.log" 2>&1 &
for _ in {1..50}; do [[ -S $dir/munge.socket ]] || sleep 0.1; done
slurmctld -D >>"$dir/daemons.log" 2>&1 &
slurmd -D -N "$host" >>"$dir/daemons.log" 2>&1 &
for _ in {1..60}; do
  if [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; then
    "$@"
    exit
  fi
  sleep 0.5
done
cat "$dir/daemons.log" >&2
echo "$0: Slurm did not start" >&2
exit 1
