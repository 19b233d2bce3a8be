# make -C examples                              compiles through the farm that HINTFARM_SERVER names
# make -C examples IREE_COMPILE=iree-compile    runs the same rules without it
IREE_COMPILE ?= hintfarm-iree-compile
OUT ?= out

all: $(OUT)/matmul.gfx942.vmfb $(OUT)/matmul.vulkan.vmfb

$(OUT)/%.gfx942.vmfb: %.mlir | $(OUT)
	$(IREE_COMPILE) $< --iree-hal-target-device=hip --iree-rocm-target=gfx942 -o $@

$(OUT)/%.vulkan.vmfb: %.mlir | $(OUT)
	$(IREE_COMPILE) $< --iree-hal-target-device=vulkan -o $@

$(OUT):
	mkdir -p $@
