package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"

	"nozzle/runner/compat"
	"nozzle/runner/remote/module"
	"nozzle/runner/remote/sys"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/wire"
)

// jobDirectory is where Ansible keeps the files of async jobs, so either program can read the other's.
func jobDirectory(env sys.Env) string {
	return env.ExpandPath(cmp.Or(env.Get("ANSIBLE_ASYNC_DIR"), "~/.ansible_async"))
}

// formatJobFlag returns the value of the result key started or finished.
func formatJobFlag(behaviour compat.Behaviour, flag bool) any {
	switch {
	case behaviour.Has(compat.BooleanAsyncState):
		return flag
	case flag:
		return 1
	}
	return 0
}

// jobState is what every result of an async job holds.
func jobState(behaviour compat.Behaviour, file string, finished bool) *value.Dict {
	return value.DictOf("started", formatJobFlag(behaviour, true), "finished", formatJobFlag(behaviour, finished),
		"ansible_job_id", filepath.Base(file), "results_file", file)
}

// jobReport is a job's state as async_status gives it, with the module's result on top.
func jobReport(behaviour compat.Behaviour, file string, result *value.Dict) *value.Dict {
	report := jobState(behaviour, file, true)
	report.Update(value.DictOf("stdout", "", "stderr", ""))
	report.Update(result)
	return report
}

func runAsync(ctx context.Context, call wire.Call) *value.Dict {
	// A job that is waited for needs no file, but playbooks can tell that Ansible makes the directory for it too.
	dir := jobDirectory(environment(call))
	if err := os.MkdirAll(dir, 0o777); err != nil && call.Detach {
		return failure(fmt.Errorf("could not create the directory for async jobs: %w", err))
	}
	file := filepath.Join(dir, fmt.Sprintf("j%d.%d", rand.Int64N(1e12), os.Getpid()))
	if !call.Detach {
		return jobReport(call.Behaviour, file, runWithinAsync(ctx, call))
	}
	if err := startJob(file, call); err != nil {
		os.Remove(file)
		return failure(fmt.Errorf("could not start the async job: %w", err))
	}
	result := jobState(call.Behaviour, file, false)
	result.Set("changed", true)
	return result
}

func runWithinAsync(ctx context.Context, call wire.Call) *value.Dict {
	ctx, cancel := context.WithTimeoutCause(ctx, call.Async,
		fmt.Errorf("the async task ran past its limit of %ds", int(call.Async.Seconds())))
	defer cancel()
	return runModule(ctx, call)
}

// startJob hands the call to a process of its own, through a file without a name: the call, then any large payload.
func startJob(file string, call wire.Call) error {
	input, err := os.CreateTemp(filepath.Dir(file), ".input")
	if err != nil {
		return err
	}
	defer input.Close()
	if err := os.Remove(input.Name()); err != nil {
		return err
	}
	call.Output = nil
	message, err := wire.AppendCall(nil, call)
	if err != nil {
		return err
	}
	if _, err := input.Write(message); err != nil {
		return err
	}
	if call.Payload != nil {
		payload, err := call.Payload.Open()
		if err != nil {
			return err
		}
		defer payload.Close()
		if _, err := io.Copy(input, payload); err != nil {
			return err
		}
	}
	if _, err := input.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := writeJobFile(file, jobState(call.Behaviour, file, false)); err != nil {
		return err
	}
	job, err := self(wire.AgentFlag, "job", file)
	if err != nil {
		return err
	}
	job.Stdin = input
	if err := job.Start(); err != nil {
		return err
	}
	go func() { _ = job.Wait() }()
	return nil
}

func runJob(file string, input io.Reader) error {
	_, body, err := wire.ReadMessage(input)
	if err != nil {
		return err
	}
	call, err := wire.DecodeCall(body, nil, func(wire.Kind) (io.ReadCloser, error) { return io.NopCloser(input), nil })
	if err != nil {
		return err
	}
	return writeJobFile(file, runWithinAsync(context.Background(), call))
}

// writeJobFile replaces the file at a stroke, and keeps it private: a result may hold secrets.
func writeJobFile(file string, content *value.Dict) error {
	text, err := value.JSON(content, value.JSONStyle{})
	if err != nil {
		return err
	}
	if err := os.WriteFile(file+".tmp", []byte(text), 0o600); err != nil {
		return errors.Join(err, os.Remove(file+".tmp"))
	}
	return os.Rename(file+".tmp", file)
}

type asyncStatusArgs struct {
	ID   string `arg:"jid,required"`
	Mode string `arg:"mode" choices:"status,cleanup" default:"status"`
}

func init() {
	module.Register(spec.Module{
		Name:      "ansible.builtin.async_status",
		Summary:   "Report on a job started with async and poll: 0, or remove its record.",
		CheckMode: true,
	}, asyncStatus)
}

func asyncStatus(_ context.Context, c *module.Call, args *asyncStatusArgs) (module.Result, error) {
	if args.ID != filepath.Base(args.ID) || !filepath.IsLocal(args.ID) || args.ID == "." {
		return nil, fmt.Errorf("%q is not a job id", args.ID)
	}
	file := filepath.Join(jobDirectory(c.Env), args.ID)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return resultOf(jobReport(c.Behaviour, file, nil)), errors.New("could not find job")
	} else if err != nil {
		return nil, err
	}
	if args.Mode == "cleanup" {
		if !c.Check {
			err = os.Remove(file)
		}
		unset := formatJobFlag(c.Behaviour, false)
		return module.Result{"ansible_job_id": args.ID, "erased": file, "started": unset, "finished": unset, "stdout": "", "stderr": ""}, err
	}
	parsed, err := value.ParseJSON(data)
	recorded, ok := parsed.(*value.Dict)
	if err != nil || !ok {
		return resultOf(jobReport(c.Behaviour, file, nil)), fmt.Errorf("Could not parse job output: %s", data)
	}
	// The record of a job that still runs says so itself, on top of this.
	return resultOf(jobReport(c.Behaviour, file, recorded)), nil
}

func resultOf(dict *value.Dict) module.Result { return maps.Collect(dict.Named()) }
