package files

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type timeArguments struct {
	ModificationTime   string `arg:"modification_time"`
	ModificationFormat string `arg:"modification_time_format" default:"%Y%m%d%H%M.%S"`
	AccessTime         string `arg:"access_time"`
	AccessFormat       string `arg:"access_time_format" default:"%Y%m%d%H%M.%S"`
}

// fileTimes are the times to set; a zero one is preserved.
type fileTimes struct {
	modified, accessed time.Time
	// bothNow needs only leave to write the file, where naming a time takes owning it.
	bothNow bool
}

func (a timeArguments) parse(touching bool) (times fileTimes, err error) {
	now := time.Now()
	read := func(text, format string) (time.Time, error) {
		switch {
		case text == "now" || text == "" && touching:
			return now, nil
		case text == "preserve" || text == "":
			return time.Time{}, nil
		}
		layout := strings.NewReplacer("%Y", "2006", "%y", "06", "%m", "01", "%d", "02", "%j", "002", "%H", "15", "%I", "03", "%p", "PM",
			"%M", "04", "%S", "05", "%f", "999999", "%b", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday", "%z", "Z0700", "%Z", "MST", "%%", "%").Replace(format)
		parsed, err := time.ParseInLocation(layout, text, time.Local)
		if err != nil { // Python also reads fields that lack their leading zero
			unpadded := strings.NewReplacer("2006", "2006", "002", "002", "01", "1", "02", "2", "04", "4", "05", "5").Replace(layout)
			parsed, err = time.ParseInLocation(unpadded, text, time.Local)
		}
		if err != nil {
			return parsed, fmt.Errorf("time %s does not match the format %s", text, format)
		}
		return parsed, nil
	}
	if times.modified, err = read(a.ModificationTime, a.ModificationFormat); err != nil {
		return times, err
	}
	times.accessed, err = read(a.AccessTime, a.AccessFormat)
	times.bothNow = times.modified.Equal(now) && times.accessed.Equal(now)
	return times, err
}

// apply sets the times of path, and notes what differed in before and after.
func (t fileTimes) apply(path string, check bool, before, after map[string]any) (changed bool, err error) {
	if t.modified.IsZero() && t.accessed.IsZero() {
		return false, nil
	}
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return false, fmt.Errorf("cannot set the times of %s: %w", path, err)
	}
	compare := func(key string, current unix.Timespec, wanted time.Time) {
		if !wanted.IsZero() && wanted.UnixNano() != current.Nano() {
			before[key], after[key], changed = seconds(current), seconds(unix.NsecToTimespec(wanted.UnixNano())), true
		}
	}
	compare("mtime", stat.Mtim, t.modified)
	compare("atime", stat.Atim, t.accessed)
	switch {
	case check || !changed:
	case t.bothNow:
		err = unix.Utimes(path, nil)
	default:
		err = os.Chtimes(path, t.accessed, t.modified)
	}
	if err != nil {
		return false, fmt.Errorf("cannot set the file's times: %w", err)
	}
	return changed, nil
}

func seconds(t unix.Timespec) float64 { return float64(t.Sec) + float64(t.Nsec)*1e-9 }
