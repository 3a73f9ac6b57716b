package facts

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(collector{subset: "date_time", names: "date_time", portable: true, gather: func(_ context.Context, h *host) facts {
		return facts{"date_time": dateTime(time.Now().In(h.zone()))}
	}})
}

// zone is read anew each time: an earlier task may have changed it since the agent started.
func (h *host) zone() *time.Location {
	if name, set := h.call.Env.Lookup("TZ"); set {
		if zone, err := time.LoadLocation(strings.TrimPrefix(name, ":")); err == nil {
			return zone
		}
	}
	data, _ := os.ReadFile(h.root + "/etc/localtime")
	if zone, err := time.LoadLocationFromTZData("Local", data); err == nil {
		return zone
	}
	return time.UTC
}

func dateTime(now time.Time) facts {
	epoch := strconv.FormatInt(now.Unix(), 10)
	summer := now
	for _, month := range []time.Month{time.January, time.July} {
		if then := time.Date(now.Year(), month, 1, 0, 0, 0, 0, now.Location()); then.IsDST() {
			summer = then
		}
	}
	sinceMonday := (int(now.Weekday()) + 6) % 7
	return facts{
		"year": now.Format("2006"), "month": now.Format("01"), "day": now.Format("02"),
		"hour": now.Format("15"), "minute": now.Format("04"), "second": now.Format("05"),
		"weekday": now.Weekday().String(), "weekday_number": strconv.Itoa(int(now.Weekday())),
		"weeknumber": fmt.Sprintf("%02d", (now.YearDay()+6-sinceMonday)/7),
		"epoch":      epoch, "epoch_int": epoch, "date": now.Format(time.DateOnly), "time": now.Format(time.TimeOnly),
		"iso8601":             now.UTC().Format(time.RFC3339),
		"iso8601_micro":       now.UTC().Format("2006-01-02T15:04:05.000000Z"),
		"iso8601_basic":       strings.Replace(now.Format("20060102T150405.000000"), ".", "", 1),
		"iso8601_basic_short": now.Format("20060102T150405"),
		"tz":                  now.Format("MST"), "tz_dst": summer.Format("MST"), "tz_offset": now.Format("-0700"),
	}
}
