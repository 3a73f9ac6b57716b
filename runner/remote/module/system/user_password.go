package system

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/remote/module"
)

type passwordArgs struct {
	Password       *string  `arg:"password,secret"`
	UpdatePassword string   `arg:"update_password" choices:"always,on_create" default:"always"`
	PasswordLock   *bool    `arg:"password_lock"`
	Expires        *float64 `arg:"expires"`
	ExpireMax      *int     `arg:"password_expire_max"`
	ExpireMin      *int     `arg:"password_expire_min"`
	ExpireWarn     *int     `arg:"password_expire_warn"`
	InactiveDays   *int     `arg:"password_expire_account_disable"`
}

// The columns of shadow(5).
const (
	shadowHash     = 1
	shadowMin      = 3
	shadowMax      = 4
	shadowWarn     = 5
	shadowInactive = 6
	shadowExpires  = 7
	shadowColumns  = 9
)

func (args *passwordArgs) checkPassword(c *module.Call) error {
	if args.Password == nil {
		return nil
	}
	hash := *args.Password
	if strings.ContainsAny(hash, ":\r\n") { // chpasswd would read a second account from it
		return errors.New("password must be a hash, which holds no colon or line break")
	}
	if strings.Trim(hash, "*!") != "" && !looksHashed(hash) {
		c.Warnf("password does not look like a hash, so logging in with it will fail: use the password_hash filter")
	}
	return nil
}

// looksHashed knows the forms of crypt(5): 13 characters, or $id$...$digest.
func looksHashed(hash string) bool {
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	parts := strings.Split(hash, "$")
	digest := parts[len(parts)-1]
	if strings.Trim(digest, alphabet) != "" {
		return false
	}
	if len(parts) < 3 {
		return len(hash) == 13
	}
	length, known := map[string]int{"1": 22, "5": 43, "6": 86}[parts[1]]
	return !known || len(digest) == length
}

// shadow is the account's entry, or empty columns if it has none.
func (t *userTask) shadow() (columns []string, found bool) {
	entry := localEntry("/etc/shadow", t.Name)
	return append(entry, make([]string, shadowColumns)...), entry != nil
}

// setPassword hands the hash to chpasswd on its input: in usermod's arguments every user of the host could read it.
func (t *userTask) setPassword(ctx context.Context, created bool) error {
	entry, _ := t.shadow()
	current := entry[shadowHash]
	expected := current
	if t.Password != nil {
		t.result["password"] = "NOT_LOGGING_PASSWORD"
		if created || t.UpdatePassword == "always" && strings.TrimLeft(*t.Password, "!") != strings.TrimLeft(current, "!") {
			expected = *t.Password
		}
	}
	switch locked := strings.HasPrefix(expected, "!"); {
	case t.PasswordLock == nil:
	case *t.PasswordLock && !locked:
		expected = "!" + expected
	case !*t.PasswordLock && strings.TrimLeft(expected, "!") != "": // unlocking a bare ! would let anyone in
		expected = strings.TrimLeft(expected, "!")
	}
	// Unlike chpasswd, usermod keeps the password's age. It adds or removes exactly one "!", and refuses to unlock "!!",
	// which is what useradd writes on RHEL.
	switch {
	case expected == current:
		return nil
	case expected == "!"+current && !strings.HasPrefix(current, "!"):
		return t.change(ctx, t.tool("usermod", "-L"))
	case current == "!"+expected && expected != "" && !strings.HasPrefix(expected, "!"):
		return t.change(ctx, t.tool("usermod", "-U"))
	}
	command := t.call.Tool("chpasswd", "-e")
	command.Stdin = strings.NewReader(t.Name + ":" + expected + "\n")
	return t.change(ctx, command)
}

func (t *userTask) setAging(ctx context.Context) error {
	entry, shadowed := t.shadow()
	var options []string
	for _, limit := range []struct {
		flag   string
		days   *int
		column int
	}{
		{"-m", t.ExpireMin, shadowMin}, {"-M", t.ExpireMax, shadowMax},
		{"-W", t.ExpireWarn, shadowWarn}, {"-I", t.InactiveDays, shadowInactive},
	} {
		if limit.days != nil && shadowDays(entry[limit.column]) != max(*limit.days, -1) {
			options = append(options, limit.flag, strconv.Itoa(*limit.days))
		}
	}
	if t.Expires != nil {
		day := max(int(math.Floor(*t.Expires/(24*time.Hour).Seconds())), -1)
		options = append(options, flagIf(!shadowed || shadowDays(entry[shadowExpires]) != day, "-E", strconv.Itoa(day))...)
	}
	if options == nil {
		return nil
	}
	return t.change(ctx, t.tool("chage", options...))
}

// shadowDays is -1 for a column that is not set.
func shadowDays(column string) int {
	days, err := strconv.Atoi(column)
	if err != nil {
		return -1
	}
	return max(days, -1)
}
