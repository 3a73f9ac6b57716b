package facts

import (
	"context"
	"os"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/value"
)

// The expected values are those of each release of ansible-core.
func TestFactsByRelease(t *testing.T) {
	content := files{
		"/proc/cpuinfo":             "processor\t: 0\nflags\t\t: fpu sse2\n",
		"/sys/block/vda/size":       "2048\n",
		"/run/systemd/system/.keep": "",
		"/bin/systemctl":            "#!/bin/sh\necho 'systemd 252 (252.30-1)'; echo '+PAM -IDN'\n",
		"/bin/vgs":                  "#!/bin/sh\necho '  one,10.00,1.00,1,1'; echo '  two,5.00,0.00,1,1'\n",
		"/bin/lvs":                  "#!/bin/sh\necho '  data,4.00,one'; echo '  data,5.00,two'\n",
		"/etc/os-release":           "NAME=\"LMDE\"\nID=linuxmint\nVERSION_ID=\"6\"\n",
	}
	for name, test := range map[string]struct {
		minor    int
		gather   func(context.Context, *host) facts
		keys     []string
		expected string
	}{
		"no flags":        {17, processors, []string{"flags"}, "None"},
		"flags":           {18, processors, []string{"flags"}, "['fpu', 'sse2']"},
		"string sectors":  {17, blockDevices, []string{"devices", "vda", "sectors"}, "'2048'"},
		"integer sectors": {18, blockDevices, []string{"devices", "vda", "sectors"}, "2048"},
		"systemd":         {18, gatherSystemdFacts, []string{"systemd"}, "{'features': '+PAM -IDN', 'version': 252}"},
		"Linux Mint":      {18, distributionFacts, []string{"distribution"}, "'Linux Mint'"},
		"LMDE":            {19, distributionFacts, []string{"distribution"}, "'Linux Mint Debian Edition'"},
		"no group lvs":    {19, logicalVolumes, []string{"lvm", "vgs", "one", "lvs"}, "None"},
		"group lvs":       {20, logicalVolumes, []string{"lvm", "vgs", "one", "lvs"}, "{'data': {'size_g': '4.00'}}"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.keys[0] == "lvm" && os.Getuid() != 0 {
				t.Skip("only root gathers LVM facts")
			}
			h := hostOf(t, content)
			h.call.Behaviour = compat.SelectBehaviour(compat.Version{Major: 2, Minor: test.minor})
			if actual := readFactPath(value.Of(test.gather(t.Context(), h)), test.keys...); actual != test.expected {
				t.Errorf("expected %s, actual %s", test.expected, actual)
			}
		})
	}
}
