#!/bin/busybox sh
# The emulated machine's first process. The kernel's command line sets SKIPPED.
# shellcheck shell=dash
export PATH=/bin LAB_BIN_DIR=/bin LAB_EBPF_OBJECT=/http01.bpf.o
busybox mkdir -p /proc /sys /dev /tmp
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs devtmpfs /dev
for module in /modules/*.ko; do
    # A module for a CPU feature that is not emulated may fail. A test names any that it misses.
    busybox insmod "$module"
done
busybox uname -sr
datapath --include-ignored --skip "$SKIPPED" --test-threads 2 --color never
busybox poweroff -f
