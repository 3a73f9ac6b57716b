# Gives a sandbox what play.yml works on.
test -e /.nozzle-sandbox || exit
set -e
mkdir -p /srv/web /srv/probe/DEBIAN
cd /srv
echo served >web/page
systemd-run --quiet busybox httpd -f -p 127.0.0.1:8080 -h /srv/web
printf 'Package: probe\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >probe/DEBIAN/control
dpkg-deb --build probe probe.deb
git init -q -b main origin
git -C origin -c user.name=lab -c user.email=lab commit -q --allow-empty -m first
tar -czf web.tgz web
