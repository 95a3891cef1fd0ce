#!/bin/busybox sh
# The emulated machine's first process. The kernel's command line sets TESTS.
# shellcheck shell=dash
for module in /modules/*.ko; do
    # A module for a CPU feature that is not emulated may fail. A test names any that it misses.
    /bin/busybox insmod "$module"
done
export PATH=/bin
busybox mkdir -p /host /dev
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 host /host
busybox mount -t proc proc /host/proc
busybox mount -t sysfs sysfs /host/sys
busybox mount -t devtmpfs devtmpfs /host/dev
busybox mount -t tmpfs tmpfs /host/run
# Open vSwitch writes to /tmp whatever TMPDIR says, and the checkout may be there.
busybox mkdir /host/run/upper /host/run/work
busybox mount -t overlay -o lowerdir=/host/tmp,upperdir=/host/run/upper,workdir=/host/run/work overlay /host/tmp
busybox mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
echo +memory > /host/sys/fs/cgroup/cgroup.subtree_control
busybox ip link set eth0 name virtio0
busybox ip link set eth1 name virtio1
busybox uname -sr
export TMPDIR=/run
while read -r variable; do
    export "${variable?}"
done < /environment
while read -r suite; do
    # shellcheck disable=SC2086 # TESTS holds several arguments.
    /bin/busybox chroot /host "$suite" --include-ignored $TESTS --test-threads 1 --color never < /dev/null
done < /suites
/bin/busybox poweroff -f
