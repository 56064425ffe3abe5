#!/bin/sh
# Usage: slurm.sh COMMAND...
# Runs a command beside a Slurm cluster of two nodes, whose files are in ./slurm. The cluster has a
# loopback network and process numbers of its own, so it meets no other and ends with the command.
set -eu

if [ "${1-}" != --inside ]; then
    exec bwrap --dev-bind / / --proc /proc --unshare-net --unshare-pid --unshare-uts \
        --hostname localhost --cap-add CAP_NET_ADMIN --die-with-parent "$0" --inside "$@"
fi
shift

# Slurm resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

home=$PWD/slurm
mkdir -p "$home"
export SLURM_CONF="$home/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$home/munge.sock
StateSaveLocation=$home
SlurmctldPidFile=$home/slurmctld.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdSpoolDir=$home/%n
SlurmdPidFile=$home/%n.pid
SlurmdLogFile=$home/%n.log
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
${MORE_SLURM_CONF-}
NodeName=node0 NodeHostname=node0 NodeAddr=127.0.0.1 Port=7000
NodeName=node1 NodeHostname=node1 NodeAddr=127.0.0.1 Port=7001
PartitionName=all Nodes=ALL Default=YES
END

/usr/sbin/mungekey --keyfile "$home/munge.key"
/usr/sbin/munged --force --key-file "$home/munge.key" --socket "$home/munge.sock" \
    --pid-file "$home/munge.pid" --log-file "$home/munge.log" --seed-file "$home/munge.seed"
/usr/sbin/slurmctld
/usr/sbin/slurmd -N node0
/usr/sbin/slurmd -N node1
exec "$@"
