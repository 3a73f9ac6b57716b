package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"nozzle/runner/pyregex"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

type findArguments struct {
	Paths       []string `arg:"paths,required,path" alias:"name,path"`
	Patterns    []string `arg:"patterns,nonnull" alias:"pattern"`
	Excludes    []string `arg:"excludes" alias:"exclude"`
	UseRegex    bool     `arg:"use_regex"`
	Contains    string   `arg:"contains"`
	WholeFile   bool     `arg:"read_whole_file"`
	Encoding    string   `arg:"encoding"`
	FileType    string   `arg:"file_type" choices:"any,directory,file,link" default:"file"`
	Age         string   `arg:"age"`
	AgeStamp    string   `arg:"age_stamp" choices:"atime,ctime,mtime" default:"mtime"`
	Size        string   `arg:"size"`
	Mode        any      `arg:"mode"`
	ExactMode   bool     `arg:"exact_mode" default:"true"`
	Recurse     bool     `arg:"recurse"`
	Depth       int      `arg:"depth"`
	Hidden      bool     `arg:"hidden"`
	Follow      bool     `arg:"follow"`
	Limit       int      `arg:"limit"`
	GetChecksum bool     `arg:"get_checksum"`
	Algorithm   string   `arg:"checksum_algorithm" alias:"checksum,checksum_algo" choices:"md5,sha1,sha224,sha256,sha384,sha512" default:"sha1"`
}

func init() {
	module.Register(spec.Module{Name: "ansible.builtin.find", Summary: "List the files that meet some criteria.", ReadOnly: true}, runFind)
}

// search is one run of find.
type search struct {
	*findArguments
	call               *module.Call
	accounts           *sys.Accounts
	included, excluded func(name string) bool
	contains           *pyregex.Regexp
	age, size          float64
	mode               uint32
	now                float64

	found    []any
	examined int
	skipped  value.Dict
}

func runFind(ctx context.Context, c *module.Call, a *findArguments) (module.Result, error) {
	s := &search{findArguments: a, call: c, accounts: sys.NewAccounts(ctx, c.Env), now: float64(time.Now().UnixNano()) / 1e9}
	if err := s.prepare(); err != nil {
		return nil, err
	}
	message := "All paths examined"
	for _, root := range a.Paths {
		err := fmt.Errorf("'%s' is not a directory", root)
		if info, statErr := os.Stat(root); statErr == nil && info.IsDir() {
			err = s.walk(ctx, root, []fs.FileInfo{info})
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if errors.Is(err, errLimit) {
			message = "Limit of matches reached"
			break
		} else if err != nil {
			c.Warnf("skipped '%s', which cannot be searched: %v\n", root, err)
			s.skipped.Set(root, err.Error())
			message = "Not all paths examined, check warnings for details"
		}
	}
	return module.Result{"files": value.NewList(s.found...), "matched": len(s.found), "examined": s.examined, "skipped_paths": &s.skipped, "msg": message}, nil
}

func (s *search) prepare() (err error) {
	compile := pyregex.Glob
	if s.UseRegex {
		compile = func(pattern string) (*pyregex.Regexp, error) { return pyregex.Compile(pattern, 0) }
	}
	if s.included, err = anyPattern(s.Patterns, compile); err != nil {
		return fmt.Errorf("patterns: %w", err)
	}
	if s.excluded, err = anyPattern(s.Excludes, compile); err != nil {
		return fmt.Errorf("excludes: %w", err)
	}
	if s.contains, err = pyregex.Compile(s.Contains, 0); err != nil {
		return fmt.Errorf("contains: %w", err)
	}
	if s.age, err = quantity(s.Age, "smhdw", 1, 60, 3600, 86400, 604800); err != nil {
		return errors.New("failed to process age")
	}
	if s.size, err = quantity(s.Size, "bkmgt", 1, 1<<10, 1<<20, 1<<30, 1<<40); err != nil {
		return errors.New("failed to process size")
	}
	if _, isText := s.Mode.(string); s.Mode != nil && !isText {
		return errors.New("mode must be a string, so put it in quotes; its type is " + value.TypeName(s.Mode))
	}
	s.mode, err = sys.ResolveMode(s.Mode, 0, false)
	return err
}

// quantity reads a whole number that may end in one of the letters of units, each worth its factor.
func quantity(text, units string, factors ...float64) (float64, error) {
	text, factor := strings.ToLower(cmp.Or(text, "0")), 1.0
	if i := strings.IndexByte(units, text[len(text)-1]); i >= 0 {
		text, factor = text[:len(text)-1], factors[i]
	}
	n, err := strconv.Atoi(text)
	return float64(n) * factor, err
}

// within reads a negative bound as "at most" and any other as "at least".
func within(n, bound float64) bool { return bound >= 0 && n >= bound || bound < 0 && n <= -bound }

var errLimit = errors.New("enough files were found")

// walk reports a directory's files, then its directories, and then enters those. above ends with dir itself.
func (s *search) walk(ctx context.Context, dir string, above []fs.FileInfo) error {
	var entries []fs.DirEntry
	open, err := os.Open(dir)
	if err == nil {
		entries, err = open.ReadDir(-1)
		open.Close()
	}
	if err != nil {
		s.skipped.Set(dir, fmt.Sprintf("%s: '%s'", cause(err), dir))
		return nil
	}
	if s.examined += len(entries); s.Depth > 0 && len(above) > s.Depth {
		return nil
	}
	var files, directories []fs.DirEntry
	for _, entry := range entries {
		if entry.IsDir() || entry.Type() == fs.ModeSymlink && isDirectory(join(dir, entry.Name())) {
			directories = append(directories, entry)
		} else {
			files = append(files, entry)
		}
	}
	for _, entry := range slices.Concat(files, directories) {
		if err := cmp.Or(ctx.Err(), s.consider(ctx, dir, entry)); err != nil {
			return err
		}
	}
	for _, entry := range directories {
		if !s.Recurse || !entry.IsDir() && !s.Follow {
			continue
		}
		path := join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil || slices.ContainsFunc(above, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
			continue
		}
		if err := s.walk(ctx, path, append(above, info)); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) consider(ctx context.Context, dir string, entry fs.DirEntry) error {
	name, regular := entry.Name(), entry.Type().IsRegular()
	ofType := s.FileType == "any" || s.FileType == "file" && regular || s.FileType == "directory" && entry.IsDir() ||
		s.FileType == "link" && entry.Type() == fs.ModeSymlink
	if !ofType || name[0] == '.' && !s.Hidden || len(s.Patterns) > 0 && !s.included(name) || s.excluded(name) {
		return nil
	}
	path := filepath.Join(dir, name)
	if strings.Contains(dir, "..") { // cleaning it could name another file, which a later task might remove
		path = join(dir, name)
	}
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		s.call.Warnf("skipped '%s', which cannot be read: %s\n", path, cause(err))
		s.skipped.Set(path, cause(err))
		return nil
	}
	if !s.admits(&stat, regular) {
		return nil
	}
	if s.Contains != "" && s.FileType == "file" {
		if holds, err := s.holdsPattern(ctx, path); !holds {
			return err
		}
	}
	const keys = 34 // all that an entry can have
	facts := value.NewDict(keys)
	describeInode(s.call, facts, path, &stat)
	user, _ := s.accounts.UserByID(int(stat.Uid))
	group, _ := s.accounts.GroupByID(int(stat.Gid))
	facts.Append("gr_name", group.Name)
	facts.Append("pw_name", user.Name)
	if s.GetChecksum && regular {
		sum, err := Checksum(path, s.Algorithm)
		if err != nil {
			return err
		}
		facts.Append("checksum", sum)
	}
	if s.found = append(s.found, facts); len(s.found) == s.Limit {
		return errLimit
	}
	return nil
}

func (s *search) admits(stat *unix.Stat_t, regular bool) bool {
	stamp := stat.Mtim
	switch s.AgeStamp {
	case "atime":
		stamp = stat.Atim
	case "ctime":
		stamp = stat.Ctim
	}
	mode := uint32(stat.Mode) & 0o7777 //nolint:unconvert // 16 bits on macOS
	return (s.Age == "" || within(s.now-seconds(stamp), s.age)) && (!regular || within(float64(stat.Size), s.size)) &&
		(s.Mode == nil || mode == s.mode || !s.ExactMode && mode&s.mode != 0)
}

// holdsPattern looks for `contains` at the start of each line, or with read_whole_file anywhere.
func (s *search) holdsPattern(ctx context.Context, path string) (bool, error) {
	text, err := readStart(path, maxSlurpSize+1)
	if len(text) > maxSlurpSize {
		s.call.Warnf("Skipped entry '%s': contains reads no file larger than %d MiB", path, maxSlurpSize>>20)
		s.skipped.Set(path, "too large")
		return false, nil
	} else if err != nil {
		return false, nil //nolint:nilerr // as under Ansible, what cannot be read does not match
	}
	text, err = recode(ctx, s.call, text, cmp.Or(s.Encoding, "utf-8"), "utf-8")
	if _, garbled := errors.AsType[*sys.ExitError](err); garbled || s.Encoding != "" && !utf8.ValidString(text) {
		return false, fmt.Errorf("Failed to read the file %s due to an encoding error. current encoding: %s", path, s.Encoding)
	} else if err != nil {
		return false, err
	}
	if text = strings.ReplaceAll(text, "\r\n", "\n"); s.WholeFile {
		return matching(s.contains)(text)
	}
	_, found, err := findLine(text, true, func(line string) (bool, error) {
		match, err := s.contains.Match(line)
		return match != nil, err
	})
	return found, err
}
