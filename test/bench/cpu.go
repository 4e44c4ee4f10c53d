package main

import (
	"os"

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
		switch {
		case err != nil: // It has just ended.
		case stat.PID == os.Getpid():
			times["caller"] += stat.CPUTime()
		case metered[stat.PID] != "":
			times[metered[stat.PID]] += stat.CPUTime()
		case *postmaster != 0 && (stat.PID == *postmaster || stat.PPID == *postmaster):
			// A backend's time passes to the postmaster when it ends.
			stat.UTime += uint(stat.CUTime + stat.CSTime)
			times["PostgreSQL"] += stat.CPUTime()
		}
	}
	return times
}

func (t cpuTimes) since(before cpuTimes) cpuTimes {
	for role := range t {
		t[role] -= before[role]
	}
	return t
}

// each shares the times among so many units of work.
func (t cpuTimes) each(units int) figures {
	result := figures{}
	for role, seconds := range t {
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
