package agent

import (
	"context"
	"slices"
	"strings"
	"sync"

	"nozzle/runner/remote/sys"
)

// builtInLocales need no installation.
var builtInLocales = []string{"", "C", "POSIX", "C.UTF-8", "C.utf8"}

// fallbackLocales are in Ansible's order of preference.
var fallbackLocales = []string{"C.utf8", "C.UTF-8", "en_US.utf8", "en_US.UTF-8"}

// localeCaches maps the locale variables of an environment to a *sys.FileCache of their replacement.
var localeCaches sync.Map

// replaceMissingLocale overrides a locale that the host lacks, as Ansible does, so that commands do not warn about it.
// SendEnv commonly forwards one.
func replaceMissingLocale(ctx context.Context, env sys.Env) sys.Env {
	var key string
	needsCheck := false
	for _, entry := range env {
		if name, locale, _ := strings.Cut(entry, "="); name == "LANG" || name == "LOCPATH" || strings.HasPrefix(name, "LC_") {
			key, needsCheck = key+entry+"\x00", needsCheck || !slices.Contains(builtInLocales, locale)
		}
	}
	if !needsCheck {
		return env
	}
	cache, _ := localeCaches.LoadOrStore(key, &sys.FileCache[[]string]{})
	overrides, _ := cache.(*sys.FileCache[[]string]).Get([]string{"/usr/lib/locale", "/usr/lib/locale/locale-archive"},
		func() ([]string, error) { return selectLocaleOverrides(ctx, env) })
	return env.With(overrides...)
}

func selectLocaleOverrides(ctx context.Context, env sys.Env) ([]string, error) {
	// The program complains on its standard error about a locale that it cannot load.
	outcome, err := sys.Command{Argv: []string{"locale"}, Env: env}.Run(ctx)
	if err != nil || outcome.Stderr == "" {
		return nil, err
	}
	output, err := sys.Command{Argv: []string{"locale", "-a"}, Env: env}.Output(ctx)
	if err != nil {
		return nil, err
	}
	locale, installed := "C", strings.Fields(output)
	if index := slices.IndexFunc(fallbackLocales, func(name string) bool { return slices.Contains(installed, name) }); index >= 0 {
		locale = fallbackLocales[index]
	}
	return []string{"LANG=" + locale, "LC_ALL=" + locale, "LC_MESSAGES=" + locale}, nil
}
