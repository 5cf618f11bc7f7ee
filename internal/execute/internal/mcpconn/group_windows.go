package mcpconn

import (
	"fmt"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// inherited names what a child needs of our environment to find and run programs.
const inherited = "PATH PATHEXT COMSPEC SYSTEMROOT SYSTEMDRIVE WINDIR TEMP TMP USERNAME USERPROFILE HOMEDRIVE HOMEPATH " +
	"APPDATA LOCALAPPDATA PROGRAMFILES PROGRAMDATA PROCESSOR_ARCHITECTURE"

// processGroup is a job object. Windows ends its processes when its handle closes, as that does however Countersign dies.
type processGroup struct{ job windows.Handle }

func startGroup(cmd *exec.Cmd) (*processGroup, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	f := &processGroup{job}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		f.reap()
		return nil, err
	}
	if err := f.adopt(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		f.reap()
		return nil, fmt.Errorf("put it in a job object: %w", err)
	}
	return f, nil
}

func (f *processGroup) adopt(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(f.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	return windows.AssignProcessToJobObject(f.job, process)
}

// terminate kills, since Windows has no graceful signal.
func (f *processGroup) terminate() { f.kill() }

func (f *processGroup) kill() { _ = windows.TerminateJobObject(f.job, 1) }

func (f *processGroup) reap() { _ = windows.CloseHandle(f.job) }
