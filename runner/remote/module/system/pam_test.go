package system

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
)

func TestPAMLimits(t *testing.T) {
	const before = "# limits\n*  soft nofile 100 # files\n"
	for _, test := range []struct {
		given args
		after string
	}{
		{args{"value": 50}, "# limits\n*\tsoft\tnofile\t50\t#files\n"},
		{args{"value": "unlimited", "use_max": true, "comment": "all"}, "# limits\n*\tsoft\tnofile\tunlimited\t#all\n"},
		{args{"value": 7, "limit_type": "hard"}, before + "*\thard\tnofile\t7\n"},
		{args{"value": 50, "use_max": true}, before},
		{args{"value": -1, "use_min": true}, before},
	} {
		path := scratchFile(t, before)
		given := with(args{"dest": path, "domain": "*", "limit_type": "soft", "limit_item": "nofile"}, test.given)
		if test.after == before {
			moduletest.Holds(t, moduletest.Run(t, module.Call{}, "pam_limits", given), args{"changed": false})
		} else {
			moduletest.Converge(t, module.Call{}, "pam_limits", given)
		}
		wantFile(t, path, test.after)
		moduletest.Refuses(t, module.Call{}, "pam_limits", with(given, args{"value": "many"}), "must be unlimited")
	}
}

func with(base, changes args) args {
	for name, value := range changes {
		base[name] = value
	}
	return base
}

func TestPAMRules(t *testing.T) {
	const (
		before = "#%PAM-1.0\n@include common\nauth\t[success=1  default=ignore]\tpam_a.so x=1 \\\n [y z] # why\n"
		head   = "#%PAM-1.0\n# Updated by Ansible\n@include common\n"
		rule   = "auth       [success=1 default=ignore] pam_a.so"
		added  = "auth       required pam_b.so\n"
	)
	stamp := regexp.MustCompile(` - \d{4}-.*`)
	for _, test := range []struct {
		given args
		after string
	}{
		{args{"state": "absent"}, ""},
		{args{"new_control": "sufficient"}, "auth       sufficient pam_a.so x=1 [y z] # why\n"},
		{args{"module_arguments": ""}, rule + " # why\n"},
		{args{"state": "args_present", "module_arguments": "w x=2"}, rule + " x=2 [y z] w # why\n"},
		{args{"state": "args_absent", "module_arguments": []string{"[y z]"}}, rule + " x=1 # why\n"},
		{args{"state": "before", "new_type": "auth", "new_control": "required", "new_module_path": "pam_b.so"}, added + rule + " x=1 [y z] # why\n"},
		{args{"state": "after", "new_type": "auth", "new_control": "required", "new_module_path": "pam_b.so"}, rule + " x=1 [y z] # why\n" + added},
	} {
		path := scratchFile(t, before)
		given := with(args{
			"path": filepath.Dir(path), "name": filepath.Base(path), "type": "auth", "control": "[success=1 default=ignore]", "module_path": "pam_a.so",
		}, test.given)
		moduletest.Converge(t, module.Call{}, "pamd", given)
		if got, _ := os.ReadFile(path); stamp.ReplaceAllString(string(got), "") != head+test.after {
			t.Errorf("%v gave %q, want %q", test.given, got, head+test.after)
		}
		moduletest.Refuses(t, module.Call{}, "pamd", with(given, args{"new_control": "[success=never]"}), "new_control must be")
	}
}

func FuzzPAMFile(f *testing.F) {
	f.Add("auth [a=b  c=d] m.so [x \\] y] \\\n z # c\n@include x\n")
	f.Fuzz(func(t *testing.T, content string) {
		if lines := parsePAM(content); len(splitLines(formatPAM(lines, time.Time{}))) < 2 {
			t.Errorf("%q lost its stamp", content)
		}
	})
}

func TestKeypair(t *testing.T) {
	call := module.Call{Env: os.Environ()}
	if !call.HasTool("ssh-keygen") {
		t.Skip("needs ssh-keygen")
	}
	path := t.TempDir() + "/key"
	key := func(changes args) args { return with(args{"path": path, "type": "ed25519"}, changes) }
	fingerprint, _ := moduletest.Converge(t, call, "openssh_keypair", key(nil)).Get("fingerprint")
	same := args{"fingerprint": fingerprint, "comment": "a b"}

	moduletest.Holds(t, moduletest.Converge(t, call, "openssh_keypair", key(args{"comment": "a b", "mode": "0640"})), same)
	moduletest.Shell(t, "rm "+path+".pub")
	moduletest.Holds(t, moduletest.Converge(t, call, "openssh_keypair", key(nil)), same)
	moduletest.Holds(t, moduletest.Run(t, call, "openssh_keypair", key(args{"type": "ecdsa", "regenerate": "never"})), same)
	moduletest.Refuses(t, call, "openssh_keypair", key(args{"type": "ecdsa", "regenerate": "fail"}), "another type")
	moduletest.Refuses(t, call, "openssh_keypair", key(args{"passphrase": "open sesame"}), "Unable to read")
	moduletest.Holds(t, moduletest.Converge(t, call, "openssh_keypair", key(args{"type": "ecdsa", "size": 384})), args{"size": 384})
	moduletest.Converge(t, call, "openssh_keypair", key(args{"passphrase": "open sesame", "regenerate": "full_idempotence"}))
	moduletest.Refuses(t, call, "openssh_keypair", key(nil), "Unable to read")
	moduletest.Converge(t, call, "openssh_keypair", key(args{"state": "absent"}))
}
