package service

import (
	"testing"

	"nozzle/runner/remote/module"
	"nozzle/runner/remote/module/moduletest"
	"nozzle/runner/testkit"
)

func TestSandboxUnitFileOutsideTheSearchPath(t *testing.T) {
	testkit.RequireSandbox(t)
	const path = "/srv/outside.service"
	moduletest.Shell(t, `printf '[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target\n' >`+path)
	moduletest.Converge(t, module.Call{}, "systemd", moduletest.Args{"name": path, "enabled": true, "state": "started"})
	moduletest.Shell(t, "systemctl is-enabled outside; systemctl is-active outside")
	moduletest.Converge(t, module.Call{}, "systemd", moduletest.Args{"name": path, "enabled": false, "state": "stopped"})
	moduletest.Shell(t, "test ! -L /etc/systemd/system/multi-user.target.wants/outside.service; ! systemctl is-active outside")
	moduletest.Refuses(t, module.Call{}, "systemd", moduletest.Args{"name": "/srv/absent.service", "enabled": true}, "Could not find")
}
