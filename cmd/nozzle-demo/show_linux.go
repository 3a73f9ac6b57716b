package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"github.com/fatih/color"
)

const (
	// target is the host that is reset.
	target = "w2"
	// colourVariable turns colour on, for Nozzle and so for the demo too.
	colourVariable = "ANSIBLE_FORCE_COLOR"
)

// show is what the user sees.
func show([]string) error {
	// The launcher ends everything on Ctrl-C.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	color.NoColor = os.Getenv(colourVariable) == ""
	bold := color.New(color.Bold).SprintFunc()

	before, err := surveyAll()
	if err != nil {
		return err
	}
	fmt.Printf("%s\n\n", bold("Three throwaway hosts are up, behind SSH and cut off from this machine:"))
	for _, n := range nodes {
		fmt.Printf("  %-4s %s\n", n.name, strings.TrimRight(before[n.name].String(), " "))
	}

	reset := exec.Command("nozzle", "-i", "inventory.ini", "nozzle.kube.reset", "--limit", target)
	reset.Dir, reset.Stdin, reset.Stdout, reset.Stderr = "/root", os.Stdin, os.Stdout, os.Stderr
	fmt.Printf("\n%s\n", bold("$ "+strings.Join(reset.Args, " ")))
	failure := reset.Run()

	after, err := surveyAll()
	if err != nil {
		return err
	}
	fmt.Printf("%s\n\n", bold("The hosts now:"))
	asPromised := true
	for _, n := range nodes {
		was, is := before[n.name], after[n.name]
		verdict, right := color.RedString("changed"), false
		switch {
		case is.equal(was):
			verdict, right = color.GreenString("untouched"), n.name != target
		case is.equal(was.withoutKubernetes()):
			verdict, right = color.YellowString("clean"), n.name == target
		}
		asPromised = asPromised && right
		fmt.Printf("  %-4s %s   %s\n", n.name, is, verdict)
	}
	fmt.Println()
	switch {
	case failure != nil:
		return fmt.Errorf("the reset was not carried out (%w)", failure)
	case !asPromised:
		return errors.New("the reset should have taken Kubernetes off " + target + ", and changed nothing else")
	}
	fmt.Printf("Kubernetes is gone from %s. Its own files and its %s service are as they were.\n", target, ownService)
	return nil
}
