package sys

import (
	"context"
	"strconv"
	"strings"
)

// User is an entry of the passwd database.
type User struct {
	Name                 string
	UID, GID             int
	Comment, Home, Shell string
}

// Group is an entry of the group database.
type Group struct {
	Name    string
	GID     int
	Members []string
}

// Accounts finds users and groups in /etc, and asks getent for the rest (LDAP, SSSD). It remembers its answers, so it
// serves one request, and a new one is needed after an account has changed.
type Accounts struct {
	getent  func(database, key string) string
	entries map[accountKey][]string
}

type accountKey struct {
	database string
	column   int
	key      string
}

const nameColumn, idColumn = 0, 2

// NewAccounts starts with nothing remembered.
func NewAccounts(ctx context.Context, env Env) *Accounts {
	return &Accounts{entries: map[accountKey][]string{}, getent: func(database, key string) string {
		// A host without getent has no accounts but those in /etc.
		found, _ := buildGetentCommand(env, database, key).Output(ctx)
		return found
	}}
}

func buildGetentCommand(env Env, database, key string) Command {
	return Command{Argv: []string{"getent", "--", database, key}, Env: env.With("PATH=" + env.Get("PATH") + ":/usr/bin:/bin")}
}

func (a *Accounts) entry(database string, column int, key string, width int) []string {
	fields, known := a.entries[accountKey{database, column, key}]
	if known || key == "" {
		return fields
	}
	if fields = localTable("/etc/"+database, width)[column][key]; fields == nil {
		// A directory may answer under another spelling of the name.
		for fields = range entries(a.getent(database, key), width) {
			break
		}
	}
	a.entries[accountKey{database, column, key}] = fields
	return fields
}

func (a *Accounts) user(column int, key string) (User, bool) {
	fields := a.entry("passwd", column, key, 7)
	if fields == nil {
		return User{}, false
	}
	uid, _ := strconv.Atoi(fields[2])
	gid, err := strconv.Atoi(fields[3])
	return User{Name: fields[0], UID: uid, GID: gid, Comment: fields[4], Home: fields[5], Shell: fields[6]}, err == nil
}

func (a *Accounts) group(column int, key string) (Group, bool) {
	fields := a.entry("group", column, key, 4)
	if fields == nil {
		return Group{}, false
	}
	gid, _ := strconv.Atoi(fields[2])
	return Group{Name: fields[0], GID: gid, Members: strings.FieldsFunc(fields[3], func(r rune) bool { return r == ',' })}, true
}

// User finds a user by name.
func (a *Accounts) User(name string) (User, bool) { return a.user(nameColumn, name) }

// UserByID finds a user by number.
func (a *Accounts) UserByID(uid int) (User, bool) { return a.user(idColumn, strconv.Itoa(uid)) }

// Group finds a group by name.
func (a *Accounts) Group(name string) (Group, bool) { return a.group(nameColumn, name) }

// GroupByID finds a group by number.
func (a *Accounts) GroupByID(gid int) (Group, bool) { return a.group(idColumn, strconv.Itoa(gid)) }
