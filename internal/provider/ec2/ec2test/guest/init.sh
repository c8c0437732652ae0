#!/bin/bash
# Process 1 of an instance. It stops at any error, since until the mounts are
# done the files in sight are the test machine's own.
set -euo pipefail
host=$1 first=$2

mount() { command mount --no-mtab "$@"; }
mount -t proc proc /proc
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
disk=/run/ec2test/disk
mkdir -p "$disk" /run/ec2test/{cgroup,units} /run/systemd/{system,shutdown}
mount --no-canonicalize --bind . "$disk"
cd /

# Only a new sysfs shows this instance's links.
if [ "$(stat -f -c %T /sys/fs/cgroup)" = cgroup2fs ]; then
	mount -t sysfs sysfs /sys
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init.scope
	echo 1 >/sys/fs/cgroup/init.scope/cgroup.procs
else
	# In a hybrid's version 2, runc would make its groups at the machine's root.
	if mountpoint -q /sys/fs/cgroup/unified; then umount --no-mtab /sys/fs/cgroup/unified; fi
	mount --move /sys/fs/cgroup /run/ec2test/cgroup
	mount -t sysfs sysfs /sys
	mount --move /run/ec2test/cgroup /sys/fs/cgroup
fi

for dir in /etc /usr /var /opt /root /home /srv /tmp; do
	[ -d "$dir" ] || continue
	mkdir -p "$disk/upper$dir" "$disk/work$dir"
	chmod --reference="$dir" "$disk/upper$dir"
	mount -t overlay -o "index=off,lowerdir=$dir,upperdir=$disk/upper$dir,workdir=$disk/work$dir" overlay "$dir"
done
# These start empty, and can hold the upper layers of containers.
for dir in /var/lib /var/log /etc/systemd; do
	mkdir -p "$disk/empty$dir" "$dir"
	mount --bind "$disk/empty$dir" "$dir"
done
mkdir -p /etc/systemd/system
mount -o remount,bind,ro /
echo "$host" >/proc/sys/kernel/hostname

echo ready >&3
exec 3>&- </dev/null
set +e

if [ "$first" = true ]; then
	if [ "$(head -c 2 "$disk/user-data")" = '#!' ]; then
		"$disk/user-data"
		echo "the user data exited with $?"
	fi
else
	for unit in /etc/systemd/system/multi-user.target.wants/*; do
		[ -e "$unit" ] && systemctl start "${unit##*/}"
	done
fi

# A waiting shell reaps orphans.
while :; do
	sleep infinity &
	wait
done
