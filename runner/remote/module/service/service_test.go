package service

import (
	"strings"
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
	"nozzle/runner/value"
)

type args = moduletest.Args

func TestSystemdAsksLittle(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{"systemctl": `case "$*" in
		*show*gone) echo LoadState=not-found;;
		*show*) printf 'LoadState=loaded\nExecStart={ a\nb=c }\nActiveState=active\n';;
		*is-enabled*) echo enabled;;
		esac`})
	moduletest.Refuses(t, call, "service", args{"use": "systemd", "name": "gone", "state": "stopped", "enabled": false}, "Could not find the requested service gone: host")
	if got := ran(); got != "systemctl --system show -- gone" {
		t.Errorf("ran %q", got)
	}
	moduletest.Holds(t, moduletest.Run(t, call, "systemd", args{"name": "app", "state": "restarted", "enabled": true}),
		args{"changed": true, "state": "started", "enabled": true, "status": args{"LoadState": "loaded", "ExecStart": "{ a\nb=c }", "ActiveState": "active"}})
	if got := ran(); got != "systemctl --system show -- app\nsystemctl --system is-enabled --full -- app\nsystemctl --system restart -- app" {
		t.Errorf("ran %q", got)
	}
	moduletest.Refuses(t, call, "systemd", args{"name": "kube*", "state": "stopped"}, "glob patterns")
	moduletest.Refuses(t, call, "systemd", args{"name": "", "state": "stopped"}, "required by 'state'")
	moduletest.Refuses(t, call, "service", args{"name": "a", "state": "stopped", "use": "runit"}, "not supported")
}

func FuzzUnitText(f *testing.F) {
	f.Add("[Install]\nWantedBy=a\nExecStart={ a\n}\n")
	f.Fuzz(func(t *testing.T, text string) {
		parseProperties(text, &value.Dict{})
		if uninstalledState(text) == "disabled" && !strings.Contains(text, "[Install]") {
			t.Error("disabled with nothing to install")
		}
	})
}

const sleeper = `[Service]\nExecStart=/bin/sleep 3600\n[Install]\nWantedBy=multi-user.target\n`

func TestSandboxSystemd(t *testing.T) {
	testkit.RequireSandbox(t)
	moduletest.Shell(t, "printf '"+sleeper+"' >/etc/systemd/system/sleeper.service")
	call := module.Call{}
	moduletest.Holds(t, moduletest.Run(t, call, "systemd", args{"daemon-reload": true}), args{"changed": false})
	for _, step := range []struct {
		given args
		want  string
	}{
		{args{"state": "started", "enabled": true}, "active\nenabled"},
		{args{"state": "stopped", "enabled": false}, "inactive\ndisabled"},
	} {
		step.given["name"] = "sleeper"
		moduletest.Converge(t, call, "service", step.given)
		if got := moduletest.Shell(t, "systemctl is-active sleeper || :; systemctl is-enabled sleeper || :"); got != step.want {
			t.Errorf("%v: got %q", step.given, got)
		}
	}
	moduletest.Converge(t, call, "systemd", args{"name": "swap.target", "masked": true})
	moduletest.Converge(t, call, "systemd", args{"name": "swap.target", "masked": false})
}

func TestSandboxSysvinit(t *testing.T) {
	testkit.RequireSandbox(t)
	moduletest.Shell(t, `cat >/etc/init.d/flag <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides: flag
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in start) touch /run/flag;; stop) rm /run/flag;; status) ls /run/flag;; esac
END
chmod +x /etc/init.d/flag`)
	for _, state := range []string{"started", "stopped"} {
		moduletest.Converge(t, module.Call{}, "service", args{"use": "sysvinit", "name": "flag", "state": state, "enabled": state == "started"})
		found, err := scriptFacts(t.Context(), &module.Call{Env: []string{"PATH=/usr/bin"}}, nil)
		if err != nil || found["flag"]["state"] != runningOrStopped(state == "started") {
			t.Errorf("%s: got %v, %v", state, found["flag"], err)
		}
	}
}

func TestSandboxUnitFilesAgreeWithSystemctl(t *testing.T) {
	testkit.RequireSandbox(t)
	moduletest.Shell(t, `cd /etc/systemd/system
		for name in on off runtime 'es\x2dcaped' pool@ idle@ /opt/linked /run/systemd/system/fleeting; do printf '`+sleeper+`' >"$name.service"; done
		printf '[Service]\nExecStart=/bin/true\n' | tee plain.service dropped.service also.service aliased.service >/dev/null
		printf '[Install]\nAlso=on.service\n' >>also.service
		printf '[Install]\nAlias=nickname.service\n' >>aliased.service
		mkdir dropped.service.d; printf '[Install]\nWantedBy=multi-user.target\n' >dropped.service.d/a.conf
		touch empty.service; ln -s /nowhere.service dangling.service
		systemctl --no-reload enable on pool@1 aliased
		systemctl --no-reload enable --runtime runtime 'es\x2dcaped'
		systemctl --no-reload link /opt/linked.service
		systemctl --no-reload mask --runtime hidden
		systemctl mask rsync`)
	files, err := listUnitFiles(t.Context(), &module.Call{Env: []string{"PATH=/usr/bin"}})
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(moduletest.Shell(t, "systemctl list-unit-files --type=service --full --no-legend")) {
		row := strings.Fields(line)
		if file := files[row[0]]; file == nil || file.state != row[1] {
			t.Errorf("%s is %s, got %+v", row[0], row[1], file)
		}
		delete(files, row[0])
	}
	if len(files) > 0 {
		t.Errorf("systemctl does not list %v", files)
	}
	facts := value.Field[*value.Dict](moduletest.Run(t, module.Call{}, "service_facts", nil), "ansible_facts")
	moduletest.Holds(t, value.Field[*value.Dict](facts, "services"), args{
		"ssh.service":  args{"name": "ssh.service", "source": "systemd", "state": "running", "status": "enabled"},
		"sshd.service": args{"name": "sshd.service", "source": "systemd", "state": "active", "status": "alias"},
		"ssh":          args{"name": "ssh", "source": "sysv", "state": "running"},
	})
}
