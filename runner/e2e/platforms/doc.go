// Package platforms tests on hosts other than the lab's default image: on the Debian 13 images, and on a QEMU guest for
// what needs a kernel of its own (SELinux, IPVS, kernel modules, NFS and reboots).
//
// Its tests belong to `make soak`. The images and the guest are built on first use: see testdata/lab/README.md.
package platforms
