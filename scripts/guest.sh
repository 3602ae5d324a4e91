# shellcheck shell=bash
# Functions for running a command in a QEMU guest. The caller sets $build.

# shellcheck source=scripts/apt.sh
source scripts/apt.sh

# In loading order. Those that a kernel has built in, or lacks, are left out.
guest_modules='virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
	netfs fscache 9pnet 9pnet_virtio 9p overlay fuse loop'

# Prints a folder that holds vmlinuz and the modules, downloading them the first time.
fetch_kernel() {
	local version=$1 architecture=$2 folder=$cache/linux-$1-$2
	local meta=linux-image-$version-$architecture package module file

	if [[ $(cat "$folder/wanted" 2>/dev/null) != "$guest_modules" ]]; then
		[[ $version == 6.1 ]] && meta=linux-image-$architecture
		package=$(private_apt "$architecture" apt-cache depends "$meta" | awk '/Depends: linux-image/ { print $2; exit }')
		echo "Downloading Debian's kernel: ${package:?cannot find $meta}" >&2
		rm -rf "$folder.new" && mkdir -p "$folder.new/unpacked" "$folder.new/modules"
		(cd "$folder.new" && private_apt "$architecture" apt-get -qq download "$package") >&2 || return
		dpkg -x "$folder.new"/*.deb "$folder.new/unpacked" || return
		cp "$folder.new"/unpacked/boot/vmlinuz-* "$folder.new/vmlinuz" || return
		for module in $guest_modules; do
			file=$(find "$folder.new/unpacked" -name "$module.ko*" | head -n 1)
			[[ -z $file ]] || xz -dcf "$file" >"$folder.new/modules/$module.ko"
		done
		rm -r "$folder.new/unpacked" "$folder.new"/*.deb
		echo "$guest_modules" >"$folder.new/wanted"
		rm -rf "$folder" && mv "$folder.new" "$folder"
	fi
	echo "$folder"
}

# Uprobes need files in the guest's own memory, so the checkout is copied there.
write_guest_init() {
	cat <<-EOF
		#!/bin/busybox sh
		/bin/busybox --install -s /bin
		for module in ${guest_modules//$'\n'/}; do
			[ ! -f /modules/\$module.ko ] || insmod /modules/\$module.ko
		done
		share() { mkdir -p "\$2" && mount -t 9p -o "trans=virtio,msize=512000,\$3" "\$1" "\$2"; }
		share root /guest ro,cache=loose
		mount -t proc proc /guest/proc
		mount -t sysfs sysfs /guest/sys
		mount -t devtmpfs devtmpfs /guest/dev
		ln -s /proc/self/fd /guest/dev/fd
		mkdir /guest/dev/shm
		for folder in tmp run dev/shm; do mount -t tmpfs tmpfs /guest/\$folder; done
		# Under emulation, reading libc's debug file can outlast the tracer's time limits.
		[ ! -d /guest/usr/lib/debug ] || mount -t tmpfs tmpfs /guest/usr/lib/debug
		mkdir /guest/run/checkout
		tar -C /guest/run/checkout -xf /checkout.tar
		mkdir -p '/guest/run/checkout/${build:?}/results'
		share results '/guest/run/checkout/$build/results' rw
		cp /command /guest/run/command
		ip link set lo up
		stty -onlcr
		exec switch_root /guest /bin/bash /run/command
	EOF
}

# Usage: boot_guest ARCHITECTURE KERNEL WORK ROOT COMMAND..., with busybox in WORK/root/bin.
boot_guest() {
	local architecture=$1 kernel=$2 work=$3 root=$4 status_file=$build/results/status.$$
	local qemu=(qemu-system-x86_64 -cpu Westmere) console=ttyS0 status
	shift 4

	if [[ $architecture == arm64 ]]; then
		qemu=(qemu-system-aarch64 -machine virt -cpu cortex-a72)
		console=ttyAMA0
	fi
	cp -r "$kernel/modules" "$work/root/"
	tar -cf "$work/root/checkout.tar" --exclude=./.git --exclude=./build --exclude="./$build" .
	tar -rf "$work/root/checkout.tar" --exclude='*.[od]' --exclude='*.full' --exclude=core.a \
		--exclude="$build/"{variants,results,tests/unit} "$build"
	write_guest_init >"$work/root/init"
	chmod +x "$work/root/init"
	cat >"$work/root/command" <<-EOF
		export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LANG=C.UTF-8 TRACENOTE_IN_VM=1 ${TRACENOTE_TEST_FAST:+TRACENOTE_TEST_FAST=1} BUILD='$build'
		cd /run/checkout
		{ ${*@Q}; echo \$? >'$status_file'; } </dev/null 2>&1 | cat
		echo o >/proc/sysrq-trigger
		while :; do :; done
	EOF
	(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/initramfs"
	rm -f "$status_file"
	# With a thread for each virtual CPU, one spins whenever a busy host holds up the other.
	# With norandmaps, QEMU can reuse the code that it has translated for an earlier process.
	# With rcu_expedited, a tracer waits less long to attach and detach.
	"${qemu[@]}" -accel tcg,thread=single -smp 2 -m 3G -nic none -display none -monitor none \
		-serial stdio -no-reboot -kernel "$kernel/vmlinuz" -initrd "$work/initramfs" \
		-append "console=$console loglevel=4 panic=-1 mitigations=off no_timer_check tsc=reliable norandmaps init_on_alloc=0 nokaslr randomize_kstack_offset=off audit=0 rcupdate.rcu_expedited=1" \
		-virtfs "local,path=$root,mount_tag=root,security_model=none,readonly=on,multidevs=remap" \
		-virtfs "local,path=$build/results,mount_tag=results,security_model=none" </dev/null |
		sed -uE '/(reboot|sysrq): Power/d'
	status=$(cat "$status_file" 2>/dev/null || echo 1)
	rm -f "$status_file"
	return "$status"
}
