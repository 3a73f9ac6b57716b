package facts

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"

	"nozzle/runner/remote/sys"
)

func init() {
	register(collector{subset: "env", names: "env", portable: true, gather: environment})
	register(collector{subset: "user", portable: true, gather: currentUser,
		names: "user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id real_group_id effective_group_id"})
}

func environment(_ context.Context, h *host) facts {
	variables := map[string]string{}
	for _, entry := range h.call.Env {
		name, v, _ := strings.Cut(entry, "=")
		variables[name] = v
	}
	return facts{"env": variables}
}

// currentUser goes by the login name in the environment before the process's id, as Ansible does.
func currentUser(ctx context.Context, h *host) facts {
	env := h.call.Env
	name := cmp.Or(env.Get("LOGNAME"), env.Get("USER"), env.Get("LNAME"), env.Get("USERNAME"))
	accounts := sys.NewAccounts(ctx, env)
	account, known := accounts.UserByID(os.Getuid())
	if !known {
		account = sys.User{Name: strconv.Itoa(os.Getuid()), UID: os.Getuid(), GID: os.Getgid(), Home: env.Get("HOME"), Shell: env.Get("SHELL")}
	}
	if name != "" && name != account.Name {
		if named, known := accounts.User(name); known {
			account = named
		}
	}
	return facts{
		"user_id": cmp.Or(name, account.Name), "user_uid": account.UID, "user_gid": account.GID,
		"user_gecos": account.Comment, "user_dir": account.Home, "user_shell": account.Shell,
		"real_user_id": os.Getuid(), "effective_user_id": os.Geteuid(), "real_group_id": os.Getgid(), "effective_group_id": os.Getegid(),
	}
}
