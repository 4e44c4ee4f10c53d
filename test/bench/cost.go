package main

import (
	"cmp"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// cpuTimes holds seconds of CPU by the role of the processes that used them.
type cpuTimes map[string]float64

// metered holds the role of each process, other than this one and PostgreSQL, whose CPU is reported.
var metered = map[int]string{}

// cpuSoFar is empty where there is no /proc.
func cpuSoFar() cpuTimes {
	times := cpuTimes{}
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		stat, err := process.Stat()
		role := cmp.Or(metered[stat.PID], metered[stat.PPID]) // From npm, Restate is the child of a launcher.
		switch {
		case err != nil: // It has just ended.
		case stat.PID == os.Getpid():
			times["caller"] += stat.CPUTime()
		case role != "":
			times[role] += stat.CPUTime()
		case *postmaster != 0 && (stat.PID == *postmaster || stat.PPID == *postmaster):
			// A backend's time passes to the postmaster when it ends.
			stat.UTime += uint(stat.CUTime + stat.CSTime)
			times["PostgreSQL"] += stat.CPUTime()
		}
	}
	return times
}

// cost is what some work took.
type cost struct {
	took time.Duration
	cpu  cpuTimes
}

// startMeter returns a function that gives the cost so far.
func startMeter() func() cost {
	before, began := cpuSoFar(), time.Now()
	return func() cost {
		c := cost{time.Since(began), cpuSoFar()}
		for role := range c.cpu {
			c.cpu[role] -= before[role]
		}
		return c
	}
}

func (c *cost) add(other cost) {
	c.took += other.took
	for role, seconds := range other.cpu {
		c.cpu[role] += seconds
	}
}

// of gives the rate of so many units of work, and the CPU for each.
func (c cost) of(units int) figures {
	result := figures{"": float64(units) / c.took.Seconds()}
	for role, seconds := range c.cpu {
		result[role+" CPU µs"] = seconds * 1e6 / float64(units)
	}
	return result
}

// parentOf is zero where there is no /proc.
func parentOf(pid int) int {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return stat.PPID
}
