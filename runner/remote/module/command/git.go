package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/shellwords"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type gitArgs struct {
	Repo             string   `arg:"repo,required" alias:"name"`
	Dest             string   `arg:"dest,path"`
	Version          string   `arg:"version" default:"HEAD"`
	Remote           string   `arg:"remote" default:"origin"`
	Refspec          string   `arg:"refspec"`
	Reference        string   `arg:"reference"`
	Force            bool     `arg:"force"`
	Depth            int      `arg:"depth"`
	Clone            bool     `arg:"clone" default:"true"`
	Update           bool     `arg:"update" default:"true"`
	Bare             bool     `arg:"bare"`
	Recursive        bool     `arg:"recursive" default:"true"`
	SingleBranch     bool     `arg:"single_branch"`
	TrackSubmodules  bool     `arg:"track_submodules"`
	SeparateGitDir   string   `arg:"separate_git_dir,path"`
	VerifyCommit     bool     `arg:"verify_commit"`
	GPGAllowlist     []string `arg:"gpg_allowlist" alias:"gpg_whitelist"`
	Archive          string   `arg:"archive,path"`
	ArchivePrefix    string   `arg:"archive_prefix"`
	AcceptHostkey    bool     `arg:"accept_hostkey"`
	AcceptNewHostkey bool     `arg:"accept_newhostkey"`
	SSHOpts          string   `arg:"ssh_opts"`
	KeyFile          string   `arg:"key_file,path"`
	Executable       string   `arg:"executable"`
	Umask            any      `arg:"umask"`
}

func init() {
	module.Register(spec.Module{
		Name: "ansible.builtin.git", Summary: "Clone a git repository, or bring a clone to a version.", CheckMode: true,
		Exclusive: [][]string{{"separate_git_dir", "bare"}, {"accept_hostkey", "accept_newhostkey"}},
	}, runGit)
}

// gitTask is one call's work on one clone.
type gitTask struct {
	*gitArgs
	call   *module.Call
	result module.Result
	// branch or tag is what Version names in the remote repository; neither is set for a commit's id.
	branch, tag string
	// targetCommit is the id of the commit that Version names there.
	targetCommit string
}

func runGit(ctx context.Context, c *module.Call, args *gitArgs) (module.Result, error) {
	if args.Dest == "" && args.Clone {
		return nil, errors.New("dest is required, except with clone=false")
	}
	for _, word := range []string{args.Repo, args.Version, args.Remote, args.Refspec} {
		if strings.HasPrefix(word, "-") {
			return nil, fmt.Errorf("git would take %q for an option", word)
		}
	}
	if _, err := strconv.ParseUint(value.Str(args.Umask), 8, 9); args.Umask != nil && (err != nil || value.TypeName(args.Umask) != "str") {
		return nil, errors.New("umask must be an octal number in quotes, such as '022'")
	}
	if args.Repo = c.Env.ExpandPath(args.Repo); filepath.IsAbs(args.Repo) {
		args.Repo = "file://" + args.Repo // git ignores --depth for a plain path
	}
	t := &gitTask{gitArgs: args, call: c, result: module.Result{"before": nil, "changed": false}}
	if err := t.converge(ctx); err != nil {
		return module.Result{"before": t.result["before"]}, err
	}
	return t.result, nil
}

func (t *gitTask) converge(ctx context.Context) error {
	marker := filepath.Join(t.Dest, ".git")
	if t.Bare {
		marker = filepath.Join(t.Dest, "config")
	}
	_, err := os.Stat(marker)
	cloned := t.Dest != "" && err == nil
	before := ""
	if cloned {
		if before, _ = t.git(ctx, "rev-parse", "--verify", "--quiet", "HEAD"); before != "" { // a clone can be empty
			t.result["before"] = before
		}
		if !t.Update {
			t.result["after"] = before
			return t.archive(ctx)
		}
		if err := t.prepare(ctx); err != nil {
			return err
		}
	}
	if err := t.resolve(ctx); err != nil {
		return err
	}
	if t.call.Check && t.call.Behaviour.Has(compat.RevisedModuleChecks) {
		if err := t.verifyVersion(ctx); err != nil {
			return err
		}
	}
	if t.call.Check || !cloned && !t.Clone {
		t.result["after"] = t.targetCommit
		t.changedIf(!cloned || !strings.HasPrefix(before, t.targetCommit))
		return nil
	}
	if !cloned {
		err = t.clone(ctx)
	}
	if err == nil && (cloned || t.Refspec != "") {
		err = t.fetch(ctx)
	}
	if err == nil && !t.Bare {
		err = t.checkOut(ctx)
	}
	if err != nil {
		return err
	}
	after, err := t.git(ctx, "rev-parse", "HEAD")
	if err != nil {
		return err
	}
	t.result["after"] = after
	t.changedIf(before != after)
	if t.call.Diff && before != "" && before != after {
		if changes, err := t.git(ctx, "diff", before, after); err == nil { // a shallow clone may have lost the old commit
			t.result["diff"] = map[string]string{"prepared": changes}
		}
	}
	return t.archive(ctx)
}

func (t *gitTask) changedIf(condition bool) {
	t.result["changed"] = condition || t.result["changed"] == true
}

// command prepares git outside the clone.
func (t *gitTask) command(words ...string) sys.Command {
	argv := append([]string{t.call.Env.ExpandPath(cmp.Or(t.Executable, "git"))}, words...)
	if t.Umask != nil {
		argv = append([]string{"sh", "-c", `umask "$0" && exec "$@"`, value.Str(t.Umask)}, argv...)
	}
	command := t.call.Tool(argv...)
	command.Env = command.Env.With("GIT_TERMINAL_PROMPT=0")
	options := slices.Concat(flagIf(t.AcceptHostkey, "-o", "StrictHostKeyChecking=no"),
		flagIf(t.AcceptNewHostkey, "-o", "StrictHostKeyChecking=accept-new"), flagIf(t.KeyFile != "", "-i", t.KeyFile, "-o", "IdentitiesOnly=yes"))
	if len(options) > 0 || t.SSHOpts != "" {
		ssh := cmp.Or(command.Env.Get("GIT_SSH_COMMAND"), shellwords.Quote(cmp.Or(command.Env.Get("GIT_SSH"), "ssh")))
		command.Env = command.Env.With("GIT_SSH_COMMAND=" + ssh + " " + t.SSHOpts + " -o BatchMode=yes " + shellwords.Join(options))
	}
	return command
}

// git runs in the clone, and returns the output without its last line break.
func (t *gitTask) git(ctx context.Context, words ...string) (string, error) {
	command := t.command(words...)
	command.Dir = t.Dest
	output, err := command.Output(ctx)
	return strings.TrimSuffix(output, "\n"), err
}

// prepare deals with a clone's local changes, and points it at the repository.
func (t *gitTask) prepare(ctx context.Context) error {
	if !t.Bare {
		modified, err := t.git(ctx, "status", "--porcelain", "--untracked-files=no")
		if err != nil {
			return err
		}
		if modified != "" && !t.Force {
			return fmt.Errorf("Local modifications exist in the destination: %s (force=no).", t.Dest)
		}
		t.changedIf(modified != "") // the forced checkout discards them
	}
	url, unknown := t.git(ctx, "config", "--get", "remote."+t.Remote+".url")
	plain := func(url string) string { return strings.TrimPrefix(strings.TrimSuffix(url, "/"), "file://") }
	moved := plain(url) != plain(t.Repo)
	t.result["remote_url_changed"] = moved
	if t.changedIf(moved); !moved || t.call.Check {
		return nil
	}
	_, err := t.git(ctx, "remote", map[bool]string{true: "set-url", false: "add"}[unknown == nil], t.Remote, t.Repo)
	return err
}

// resolve asks the remote repository, once, what Version means.
func (t *gitTask) resolve(ctx context.Context) error {
	branch, tag := "refs/heads/"+t.Version, "refs/tags/"+t.Version
	listing, err := t.command("ls-remote", "--symref", t.Repo, "HEAD", branch, tag, tag+"^{}").Output(ctx)
	ids, defaultBranch := map[string]string{}, ""
	for line := range strings.Lines(listing) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if target, symbolic := strings.CutPrefix(id, "ref: refs/heads/"); symbolic && name == "HEAD" {
			defaultBranch = target
		} else {
			ids[name] = id
		}
	}
	switch {
	case t.Version == "HEAD":
		t.branch, t.targetCommit = defaultBranch, ids["HEAD"]
	case ids[branch] != "":
		t.branch, t.targetCommit = t.Version, ids[branch]
	case ids[tag] != "":
		t.tag, t.targetCommit = t.Version, cmp.Or(ids[tag+"^{}"], ids[tag])
	default:
		t.targetCommit = t.Version
	}
	return err
}

// verifyVersion fails if Version is no branch, tag or commit id, and the remote repository has no other ref of that name.
func (t *gitTask) verifyVersion(ctx context.Context) error {
	isCommitID := strings.Trim(strings.ToLower(t.Version), "0123456789abcdef") == ""
	if t.targetCommit != t.Version || t.Refspec != "" || isCommitID {
		return nil
	}
	listing, err := t.command("ls-remote", t.Repo, t.Version).Output(ctx)
	if err == nil && listing == "" {
		return fmt.Errorf("fatal: couldn't find remote ref %s", t.Version)
	}
	return err
}

// depth is the option for a shallow history, which only a named version can have.
func (t *gitTask) depth() []string {
	if t.Depth > 0 && t.branch == "" && t.tag == "" && t.Refspec == "" {
		t.call.Warnf("depth is ignored: it needs a refspec, or a version that is HEAD, a branch or a tag")
		return nil
	}
	return flagIf(t.Depth > 0, "--depth="+strconv.Itoa(t.Depth))
}

func (t *gitTask) clone(ctx context.Context) error {
	return t.command(slices.Concat([]string{"clone"}, flagIf(t.Bare, "--bare"), flagIf(!t.Bare, "--origin="+t.Remote), t.depth(),
		flagIf(!t.Bare || t.SingleBranch || t.Depth > 0, option("branch", cmp.Or(t.branch, t.tag))...),
		flagIf(t.SingleBranch, "--single-branch"), option("reference", t.Reference), option("separate-git-dir", t.SeparateGitDir),
		[]string{"--", t.Repo, t.Dest})...).Do(ctx)
}

func (t *gitTask) fetch(ctx context.Context) error {
	branches := "refs/remotes/" + t.Remote + "/"
	if t.Bare {
		branches = "refs/heads/"
	}
	depth := t.depth()
	narrow := depth != nil || t.SingleBranch && t.branch != ""
	_, err := t.git(ctx, slices.Concat([]string{"fetch"}, depth, flagIf(t.Force, "--force"), flagIf(!narrow, "--tags"), []string{t.Remote},
		flagIf(!narrow, "+refs/heads/*:"+branches+"*"),
		flagIf(narrow && t.branch != "", "+refs/heads/"+t.branch+":"+branches+t.branch),
		flagIf(narrow && t.tag != "", "+refs/tags/"+t.tag+":refs/tags/"+t.tag),
		flagIf(t.Refspec != "", t.Refspec))...)
	if err != nil {
		return fmt.Errorf("Failed to download remote objects and refs: %w", err)
	}
	return nil
}

func (t *gitTask) checkOut(ctx context.Context) error {
	target := []string{t.targetCommit}
	if t.branch != "" {
		target = []string{"-B", t.branch, "refs/remotes/" + t.Remote + "/" + t.branch}
	}
	if err := t.verify(ctx, target[len(target)-1]); err != nil {
		return err
	}
	// Without force, git itself refuses to overwrite a file that it does not track.
	if _, err := t.git(ctx, slices.Concat([]string{"checkout"}, flagIf(t.Force, "--force"), target, []string{"--"})...); err != nil {
		return fmt.Errorf("Failed to checkout %s: %w", t.Version, err)
	}
	if _, err := os.Stat(filepath.Join(t.Dest, ".gitmodules")); err != nil || !t.Recursive {
		return nil
	}
	status := []string{"submodule", "status", "--recursive"}
	update := slices.Concat([]string{"submodule", "update", "--init", "--recursive"}, flagIf(t.TrackSubmodules, "--remote"), flagIf(t.Force, "--force"))
	var outputs []string
	for _, words := range [][]string{status, {"submodule", "sync", "--recursive"}, update, status} {
		output, err := t.git(ctx, words...)
		if err != nil {
			return fmt.Errorf("Failed to init/update submodules: %w", err)
		}
		outputs = append(outputs, output)
	}
	if outputs[0] != outputs[len(outputs)-1] {
		t.result["changed"], t.result["submodules_changed"] = true, true
	}
	return nil
}
