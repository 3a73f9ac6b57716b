package packages

import (
	"os/exec"
	"testing"
)

// publishSignedRepository signs an empty repository with the key in gpgHome. isTrusted reports whether apt accepts it.
func publishSignedRepository(t *testing.T, gpgHome string) (isTrusted func() bool) {
	shell(t, `mkdir -p /srv/signed; cd /srv/signed; : >Packages
		printf 'Date: %s\nSHA256:\n %.64s 0 Packages\n' "$(date -Ru)" "$(sha256sum Packages)" |
			GNUPGHOME=`+gpgHome+` gpg -q --clearsign >InRelease
		echo 'deb file:/srv/signed ./' >signed.list`)
	return func() bool {
		lists := t.TempDir()
		return exec.Command("apt-get", "update", "-oDir::Etc::SourceList=/srv/signed/signed.list", "-oDir::State::Lists="+lists,
			"-oAPT::Sandbox::User=root").Run() == nil
	}
}
