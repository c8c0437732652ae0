package guest

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"time"
)

const (
	// gpuSpec goes with each reboot, after which the devices' numbers may differ.
	gpuSpec       = "/var/run/cdi/nvidia.yaml"
	driverTimeout = 2 * time.Minute
)

// describeGPUs has NVIDIA's toolkit write a CDI spec, if the image has it. After
// a failure the cell still joins, and tells a pod that needs a GPU what is missing.
func describeGPUs(ctx context.Context, log *slog.Logger) {
	toolkit, missing := exec.LookPath("nvidia-ctk")
	if _, err := os.Stat(gpuSpec); err == nil || missing != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	// CUDA needs /dev/nvidia-uvm, which is made on first use and so would be left out.
	_ = exec.CommandContext(ctx, "nvidia-modprobe", "-u", "-c=0").Run()
	if said, err := exec.CommandContext(ctx, toolkit, "cdi", "generate", "--output="+gpuSpec).CombinedOutput(); err != nil {
		log.Warn("nvidia-ctk cannot describe this machine's GPUs", "error", err, "output", string(said))
	}
}
