#!/bin/busybox sh
# The emulated machine's first process. The kernel's command line sets TESTS.
# shellcheck shell=dash
export PATH=/bin LAB_BIN_DIR=/bin LAB_EBPF_OBJECT=/http01.bpf.o
busybox mkdir -p /proc /sys /dev /tmp
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory > /sys/fs/cgroup/cgroup.subtree_control
for module in /modules/*.ko; do
    # A module for a CPU feature that is not emulated may fail. A test names any that it misses.
    busybox insmod "$module"
done
busybox uname -sr
for suite in /bin/test-*; do
    # shellcheck disable=SC2086 # TESTS holds several arguments.
    "$suite" --include-ignored $TESTS --test-threads 1 --color never
done
busybox poweroff -f
