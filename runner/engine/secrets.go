package engine

import (
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"nozzle/runner/action"
	"nozzle/runner/compat"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// readNoLog hides the result if no_log says so, or cannot be evaluated.
func (a *attempt) readNoLog() error {
	keywords := reader{scope: a.scope, keywords: &a.task.Keywords}
	a.noLog = keywords.bool(playbook.NoLog, a.config.NoLog) || keywords.err != nil || a.call.Effects.Hidden
	return keywords.err
}

// warnUnlessNoLog shows a warning from the evaluation of the task, or only the task's position if no_log applies: the
// message may quote an argument.
func (j *job) warnUnlessNoLog(message string) {
	scope, _ := j.scopeOf(j.member) // perform reports the error
	keywords := reader{scope: scope, keywords: &j.task.Keywords}
	setting := j.task.Keywords[playbook.NoLog]
	mayDependOnItem := j.task.Loop != nil && setting != nil && !vars.IsPlain(setting.Value)
	if keywords.bool(playbook.NoLog, j.config.NoLog) || keywords.err != nil || mayDependOnItem {
		message = j.task.At.String() + ": a warning is hidden, because the task has no_log"
	}
	j.warn(message)
}

// censor returns what may be shown of the result of some attempts.
func (r *taskRun) censor(result *value.Dict, attempts []*attempt) *value.Dict {
	if slices.ContainsFunc(attempts, func(a *attempt) bool { return a.noLog }) {
		censored := value.DictOf("censored", "the output has been hidden due to the fact that 'no_log: true' was specified for this result")
		for _, key := range []string{"changed", "attempts", "retries"} {
			switch v := result.Value(key); v.(type) {
			case bool, int:
				censored.Set(key, v)
			}
		}
		return censored
	}
	var secrets []string
	for _, a := range attempts {
		secrets = append(secrets, a.secrets()...)
	}
	return masked(r.Store.Reseal(result), secrets).(*value.Dict)
}

// secrets lists the values of arguments that their module declares secret.
func (a *attempt) secrets() []string {
	if a.call.Module == nil {
		return nil
	}
	return a.call.Module.Secrets(a.call.Args)
}

func (a *attempt) mask(text string) string { return masked(text, a.secrets()).(string) }

func (a *attempt) shownLabel() any {
	switch {
	case !a.noLog:
		return masked(a.label, a.secrets())
	case a.item.Vars != nil && a.config.Behaviour.Has(compat.ConciseLoopOutput):
		return "(censored due to no_log)"
	}
	return nil
}

const (
	// secretMask replaces a secret inside a longer string, and secretPlaceholder a whole value in a module's result.
	secretMask        = "********"
	secretPlaceholder = "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"
)

// masked returns v with secretMask in place of each secret, also in its quoted and percent-encoded forms.
func masked(v any, secrets []string) any {
	if len(secrets) == 0 {
		return v
	}
	return replaceSecrets(v, secrets, secretMask)
}

// redactReply removes the values of secret arguments from a module's result, before conditions and `register` see it.
func (a *attempt) redactReply(reply *value.Dict) *value.Dict {
	secrets := a.secrets()
	if jobID := value.Field[string](reply, "ansible_job_id"); jobID != "" && len(secrets) > 0 {
		a.Store.SetJobSecrets(jobID, secrets)
	} else if jobID != "" { // async_status returns the result of another task's module
		secrets = a.Store.GetJobSecrets(jobID)
	}
	if len(secrets) == 0 {
		return reply
	}
	redacted := replaceSecrets(reply, secrets, secretPlaceholder).(*value.Dict).Copy()
	for _, key := range []string{"rc", "attempts", "ansible_job_id", "results_file", "started", "finished"} { // the engine reads these
		if v, exists := reply.Get(key); exists {
			redacted.Set(key, v)
		}
	}
	return redacted
}

// replaceSecrets is masked, except that a string or number that equals a secret becomes placeholder. Keys are kept.
func replaceSecrets(v any, secrets []string, placeholder string) any {
	var spellings, pairs []string
	for _, secret := range secrets {
		quoted, repr := strconv.Quote(secret), value.Repr(secret)
		spellings = append(spellings, secret, quoted[1:len(quoted)-1], repr[1:len(repr)-1], url.QueryEscape(secret))
	}
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) }) // one may be the start of another
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, secretMask)
	}
	replacer := strings.NewReplacer(pairs...)
	var replace func(any) (any, error)
	replace = func(v any) (any, error) {
		switch v := v.(type) {
		case string:
			if slices.Contains(secrets, v) {
				return placeholder, nil
			}
			return replacer.Replace(v), nil
		case int, float64, *big.Int:
			if slices.Contains(secrets, value.Str(v)) {
				return placeholder, nil
			}
		}
		return value.MapItems(v, replace)
	}
	replaced, _ := replace(v) // replace returns no error
	return replaced
}

// hideStats returns stats for a no_log task: the names are kept, and the values replaced.
func hideStats(stats *action.Stats) *action.Stats {
	hidden := &action.Stats{Data: &value.Dict{}, PerHost: stats.PerHost}
	for name := range stats.Data.Named() {
		hidden.Data.Set(name, secretPlaceholder)
	}
	return hidden
}

// withoutContent hides the text of a file in arguments that are to be shown.
func withoutContent(args *value.Dict) *value.Dict {
	if args = args.Copy(); args.Has("content") {
		args.Set("content", "CENSORED: content is a no_log parameter")
	}
	return args
}
