#!/bin/sh
# Run a Slurm cluster of one node in the current folder, on the loopback ports $1 and $2, until stdin
# ends. The node has another host name, `localhost`, and, if $3 is --pid, its own process table too.
#
# A daemon that ends is started again unless the file NAME.off exists. NAME.pid names it meanwhile.
set -eu

here=$PWD
export SLURM_CONF="$here/slurm.conf"
for program in munged slurmctld slurmd sbatch unshare; do
    command -v "$program" >/dev/null || {
        echo "$program is missing" >&2
        exit 1
    }
done
# Slurm resolves no address, not even a numeric one, where 127.0.0.1 is the only one.
ip -4 -o address | grep -qv ' 127\.0\.0\.1/' || ip address replace 127.0.0.2/8 dev lo

mkdir state spool
(umask 077 && head -c 128 /dev/urandom >munge.key)
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' >cgroup.conf
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$1
SlurmdPort=$2
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$here/munge.socket
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/slurmctld.own-pid
SlurmdPidFile=$here/slurmd.own-pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=4096
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
MessageTimeout=3
NodeName=node NodeAddr=127.0.0.1 CPUs=16 RealMemory=65536
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
PartitionName=closed Nodes=node State=DOWN
END

keep() {
    name=$1
    shift
    while [ ! -e all.off ]; do
        if [ ! -e "$name.off" ]; then
            "$@" >>"$name.log" 2>&1 &
            echo $! >"$name.pid"
            wait $! || true
            rm "$name.pid"
        fi
        sleep 0.1
    done
}

keep munged munged --foreground --force --key-file="$here/munge.key" --socket="$here/munge.socket" \
    --pid-file="$here/munged.own-pid" --seed-file="$here/munged.seed" &
until [ -S munge.socket ]; do sleep 0.02; done
keep slurmctld slurmctld -D &
keep slurmd unshare --uts ${3:+--pid --mount-proc --kill-child} sh -c 'hostname localhost && exec slurmd -D -N node' &

read -r _ || true
touch all.off
while set -- ./*.pid && [ -e "$1" ]; do
    # shellcheck disable=SC2046 # One word for each process.
    kill -9 $(cat "$@") 2>/dev/null || true
    sleep 0.1
done
wait
