package facts

import (
	"context"
	"strings"
)

func init() { register(collector{subset: "dns", names: "dns", portable: true, gather: resolver}) }

func resolver(_ context.Context, h *host) facts {
	dns := facts{}
	for line := range strings.Lines(h.read("/etc/resolv.conf")) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		switch keyword, values := words[0], words[1:]; keyword {
		case "nameserver":
			earlier, _ := dns["nameservers"].([]string)
			dns["nameservers"] = append(earlier, values...)
		case "domain":
			if len(values) > 0 {
				dns[keyword] = values[0]
			}
		case "search", "sortlist":
			dns[keyword] = values
		case "options":
			options := facts{}
			for _, option := range values {
				name, v := setting(option, ":")
				options[name] = v
			}
			dns[keyword] = options
		}
	}
	return facts{"dns": dns}
}

// setting splits a word into a name and a value, which is true if there is none.
func setting(word, separator string) (string, any) {
	if name, v, found := strings.Cut(word, separator); found {
		return name, v
	}
	return word, true
}
