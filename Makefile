# The front door. CMake does the building; scripts/need.sh installs what is missing.

BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
PYTHON ?= python3
UNIT_TESTS ?= ON
FUZZ_SECONDS ?= 60
UNSANITIZED ?= cli
PREFIX ?= /usr/local
PACKAGE ?= .
FRAMEWORK_TESTS ?= test_*.py
WATTSHED ?=
GPU_FLAGS ?=

FRAMEWORKS = .venv
TOOLS = .venv-tools
RIVALS = .venv-bench
VERSION = $(shell awk '/^project/ { print $$3 }' CMakeLists.txt)
NVIDIA_HEADERS = $(abspath $(shell echo $(TOOLS)/lib/python*/site-packages/nvidia/cu13/include))
C_SOURCES = $(shell find src include examples tests bench packaging -name '*.[ch]')

.PHONY: all programs tests install deb wheel aarch64 tsan demo demo-site lint format fuzz clean
.PHONY: test test-abi test-bounds test-cluster test-docs test-frameworks test-packages test-pages \
	test-sanitized test-threads test-gpu test-gpu-simulated
.PHONY: bench bench-daemon bench-fleet bench-kernels bench-marks bench-sampling bench-steering \
	bench-top

all: programs

programs:
	@scripts/need.sh build
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) --parallel $(JOBS) -- --no-print-directory

tests:
	@scripts/need.sh build test nats
	@$(MAKE) --no-print-directory programs \
		CMAKE_FLAGS="$(CMAKE_FLAGS) -DWATTSHED_TESTS=ON -DWATTSHED_UNIT_TESTS=$(UNIT_TESTS)"

install: programs
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: programs
	@scripts/need.sh deb
	@rm -rf $(BUILD)/deb dist/*.deb && mkdir -p $(BUILD)/deb/source dist
	@cp -r packaging/debian $(BUILD)/deb/source
	@sed -i "s/@VERSION@/$(VERSION)/; s/@DATE@/$$(date -R)/" $(BUILD)/deb/source/debian/changelog
	cd $(BUILD)/deb/source && DEB_RULES_REQUIRES_ROOT=no debian/rules binary BUILD=$(abspath $(BUILD)) >../log
	mv $(BUILD)/deb/*.deb dist

# It is built from the source archive, which shows that to be whole.
KIT = $(abspath build-wheel/kit)
WHEEL_SETTINGS = CMAKE_TOOLCHAIN_FILE=$(CURDIR)/packaging/wheel/toolchain.cmake \
	WATTSHED_BUNDLED_LICENSES=$(KIT)/licenses WATTSHED_REQUIRE_TRACER=ON \
	CUPTI_INCLUDE_DIR=$(NVIDIA_HEADERS) CUDA_INCLUDE_DIR=$(NVIDIA_HEADERS)

wheel: $(KIT)/ready build-wheel/venv/ready $(TOOLS)/ready
	@rm -rf build-wheel/made dist/*.whl
	KIT=$(KIT) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
		build-wheel/venv/bin/python -m build --quiet --no-isolation --outdir build-wheel/made \
		$(addprefix -Ccmake.define.,$(WHEEL_SETTINGS))
	PATH=$(abspath build-wheel/venv/bin):$$PATH LD_LIBRARY_PATH=$(KIT)/lib auditwheel repair \
		--plat manylinux_2_28_x86_64 --only-plat --exclude libcuda.so.1 -w dist build-wheel/made/*.whl
	mv build-wheel/made/*.tar.gz dist

$(KIT)/ready: packaging/wheel/kit.sh packaging/wheel/toolchain.cmake packaging/wheel/openssl.c
	@scripts/need.sh build wheel
	@rm -rf $(@D)
	packaging/wheel/kit.sh $(@D) $(JOBS)
	@touch $@

ARM64_ROOT = $(abspath build-aarch64/root)

aarch64: $(ARM64_ROOT)/ready
	@cmake -S . -B build-aarch64 $(CMAKE_FLAGS) --log-level=WARNING -DARM64_ROOT=$(ARM64_ROOT) \
		-DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake >/dev/null
	@cmake --build build-aarch64 --parallel $(JOBS) -- --no-print-directory

$(ARM64_ROOT)/ready:
	@scripts/need.sh build aarch64
	. /etc/os-release && scripts/debian.sh $(@D) $$VERSION_CODENAME arm64 libc6-dev zlib1g-dev \
		libjansson-dev libexpat1-dev libkissfft-dev libinih-dev libevent-dev libnats-dev libncurses-dev \
		libcurl4-openssl-dev
	@touch $@

demo: programs
	@rm -rf $(BUILD)/demo
	@echo "Training 80 steps on four simulated A100s, which takes about 40 seconds."
	$(BUILD)/wattshed simulate -- $(BUILD)/wattshed run -o $(BUILD)/demo \
		--html $(abspath $(BUILD))/demo/report.html -- $(BUILD)/example-pipeline

demo-site: programs
	@scripts/need.sh nats
	@examples/site.sh $(BUILD)

# Most tests sleep, so each core has many slots. tests/CMakeLists.txt says how many a test takes.
CTEST = ctest --output-on-failure --no-tests=error --parallel $$((16 * $(JOBS)))

test: tests
	cd $(BUILD) && $(CTEST) $(CTEST_FLAGS)

test-sanitized:
	@$(MAKE) --no-print-directory test BUILD=build-asan CTEST_FLAGS="-LE '$(UNSANITIZED)'" \
		CMAKE_FLAGS="$(CMAKE_FLAGS) -DWATTSHED_SANITIZE=address,undefined"

test-pages: tests
	@scripts/need.sh browser
	cd tests && WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m unittest discover -v -t . -s pages

fuzz:
	@scripts/need.sh build test fuzz
	@cmake -S . -B build-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang -DWATTSHED_TESTS=ON \
		-DCMAKE_RULE_MESSAGES=OFF -DWATTSHED_SANITIZE=address,undefined,fuzzer-no-link \
		-DFUZZ_SECONDS=$(FUZZ_SECONDS) >/dev/null
	@cmake --build build-fuzz --target fuzzers --parallel $(JOBS) -- --no-print-directory
	cd build-fuzz && ctest --output-on-failure --parallel $(JOBS) -L fuzz $(CTEST_FLAGS)

test-packages: tests deb wheel aarch64 $(FRAMEWORKS)/ready
	cd tests && WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m unittest discover -v -t . -s packages

# The files whose jobs mostly sleep run beside the others, which import PyTorch once for all.
FRAMEWORK_FILES = $(basename $(notdir $(wildcard tests/frameworks/$(FRAMEWORK_TESTS))))
FRAMEWORK_GROUPS = frameworks-live frameworks-torchrun frameworks-sft frameworks-rest
frameworks-live: FILES = $(filter test_live,$(FRAMEWORK_FILES))
frameworks-torchrun: FILES = $(filter test_1f1b test_nodes test_trackers,$(FRAMEWORK_FILES))
frameworks-sft: FILES = $(filter test_sft test_try,$(FRAMEWORK_FILES))
frameworks-rest: FILES = $(filter-out test_live test_1f1b test_nodes test_sft test_trackers test_try,$(FRAMEWORK_FILES))

test-frameworks: $(FRAMEWORKS)/ready
	@scripts/need.sh build slurm
	$(FRAMEWORKS)/bin/pip install --quiet --force-reinstall --no-deps $(PACKAGE)
	@$(MAKE) --no-print-directory --jobs --keep-going --output-sync $(FRAMEWORK_GROUPS)

.PHONY: $(FRAMEWORK_GROUPS)
$(FRAMEWORK_GROUPS):
	$(if $(FILES),cd tests && PYTHONDONTWRITEBYTECODE= ../$(FRAMEWORKS)/bin/python -m unittest -v \
		$(addprefix frameworks.,$(FILES)))

# It has no prerequisites, since it must install nothing, and build nothing where there is no GPU.
test-gpu:
	@WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/gpu $(addprefix --wattshed ,$(WATTSHED)) $(GPU_FLAGS)

test-gpu-simulated: $(FRAMEWORKS)/ready $(if $(WATTSHED),,programs)
	cd tests && WATTSHED_TESTED=$(abspath $(or $(wildcard $(WATTSHED)),$(WATTSHED),$(BUILD)/wattshed)) \
		../$(FRAMEWORKS)/bin/python -B -m unittest -v gpu.test_simulated

test-docs: tests
	@scripts/need.sh cluster
	cd tests && WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m unittest discover -v -t . -s docs

test-cluster: tests
	@scripts/need.sh cluster slurm
	cd tests && WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m unittest discover -v -t . -s cluster

# The daemon, the ranks and the recorder under ThreadSanitizer, whose reports go to files.
THREADED_TESTS = ^cli_test_(access|outages|metrics|caps)$$

tsan:
	@scripts/need.sh build test nats
	@cmake -S . -B build-tsan $(CMAKE_FLAGS) --log-level=WARNING -DWATTSHED_TESTS=ON \
		-DWATTSHED_SANITIZE=thread -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-g1 >/dev/null
	@cmake --build build-tsan --parallel $(JOBS) --target wattshed wattshedd example-pipeline meddle \
		show-clocks -- --no-print-directory

test-threads: tsan
	@rm -f build-tsan/race.*
	cd build-tsan && TSAN_OPTIONS=log_path=$(abspath build-tsan)/race $(CTEST) -R '$(THREADED_TESTS)'; \
		status=$$?; ! cat race.* 2>/dev/null && exit $$status

test-bounds: programs $(TOOLS)/ready
	cd tests && WATTSHED_BUILD=$(abspath $(BUILD)) ../$(TOOLS)/bin/python -B -m unittest discover -v -t . -s oracle

test-abi: $(TOOLS)/ready
	$(CC) -std=c17 -fsyntax-only -Wall -Werror -Wno-deprecated-declarations -Isrc \
		-isystem $(NVIDIA_HEADERS) tests/abi/check.c

UNBUILT = tests/abi/% packaging/% $(if $(wildcard $(BUILD)/libwattshed-tracer.so),,src/gpu/tracer/% src/sim/cupti/%)

lint: tests $(TOOLS)/ready
	@$(TOOLS)/bin/clang-format --dry-run --Werror $(C_SOURCES)
	@scripts/tidy.sh $(TOOLS)/bin/clang-tidy $(BUILD) $(JOBS) $(filter-out $(UNBUILT),$(filter %.c,$(C_SOURCES)))
	$(TOOLS)/bin/ruff format --check
	$(TOOLS)/bin/ruff check
	$(TOOLS)/bin/mypy
	$(TOOLS)/bin/shellcheck --severity=warning .ci/run $(shell find examples packaging scripts tests -name '*.sh')

format: programs $(TOOLS)/ready
	@$(TOOLS)/bin/clang-format -i $(C_SOURCES)
	$(TOOLS)/bin/ruff format
	scripts/commands.sh $(BUILD) > docs/reference/commands.md

bench: tests $(TOOLS)/ready $(RIVALS)/ready bench-daemon bench-fleet bench-kernels bench-marks \
		bench-sampling bench-steering bench-top
	PYTHONPATH=tests $(TOOLS)/bin/python -B bench/solver.py $(BUILD)/wattshed
	$(RIVALS)/bin/python -B bench/perseus.py $(BUILD)/wattshed
	$(RIVALS)/bin/python -B bench/logs.py $(BUILD)/wattshed
	$(BUILD)/tests/bench-switching
	$(BUILD)/tests/bench-saving
	$(BUILD)/tests/bench-balancing
	$(BUILD)/tests/bench-forecast
	$(BUILD)/tests/bench-pausing
	$(BUILD)/tests/bench-smoothing

bench-daemon: tests
	$(BUILD)/wattshed simulate --gpus 8 --no-daemon -- $(BUILD)/tests/bench-requests $(BUILD)/wattshedd

bench-sampling: programs
	$(PYTHON) -B bench/sampling.py $(BUILD)/wattshed

bench-top: programs $(RIVALS)/ready
	@scripts/need.sh test
	$(PYTHON) -B bench/top.py $(BUILD) $(RIVALS)/bin/nvitop

bench-steering: tests $(RIVALS)/ready
	$(BUILD)/tests/bench-deciding
	$(RIVALS)/bin/python -B bench/ppo.py $(BUILD)

bench-kernels: tests
	$(PYTHON) -B bench/kernels.py $(BUILD)/wattshed
	$(BUILD)/tests/bench-transformer
	$(BUILD)/tests/bench-regions

bench-fleet: tests $(TOOLS)/ready
	PYTHONPATH=tests $(TOOLS)/bin/python -B bench/fleet.py $(BUILD)
	PYTHONPATH=tests WATTSHED_BUILD=$(abspath $(BUILD)) $(PYTHON) -B bench/live_site.py

SIMULATED = $(BUILD)/wattshed simulate --gpus 1 -- $(BUILD)/wattshed run --json -o

# The last commit before the hooks read batches' sizes.
MARKS_REFERENCE = d3498d7

$(BUILD)/$(MARKS_REFERENCE)/build/wattshed:
	@mkdir -p $(BUILD)/$(MARKS_REFERENCE)
	git archive $(MARKS_REFERENCE) | tar -x -C $(BUILD)/$(MARKS_REFERENCE)
	$(MAKE) -C $(BUILD)/$(MARKS_REFERENCE) programs BUILD=build

bench-marks: tests $(FRAMEWORKS)/ready $(BUILD)/$(MARKS_REFERENCE)/build/wattshed
	@rm -rf $(BUILD)/marks-c
	$(SIMULATED) $(BUILD)/marks-c -- $(BUILD)/tests/bench-marks
	$(FRAMEWORKS)/bin/python -B bench/marks.py $(BUILD) $(BUILD)/$(MARKS_REFERENCE)

# uv leaves modules to be compiled at their first import, which must not count against a rival.
$(RIVALS)/ready: UV_FLAGS = --compile-bytecode
$(FRAMEWORKS)/ready: tests/frameworks/requirements.txt
$(TOOLS)/ready: scripts/tools.txt
$(RIVALS)/ready: bench/requirements.txt
build-wheel/venv/ready: packaging/wheel/requirements.txt
$(FRAMEWORKS)/ready $(TOOLS)/ready $(RIVALS)/ready build-wheel/venv/ready:
	@scripts/need.sh python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv==0.13.8
	UV_HTTP_TIMEOUT=180 $(@D)/bin/uv pip install --quiet --system-certs --python $(@D) \
		--cache-dir $(@D)/cache $(UV_FLAGS) -r $^
	@touch $@

clean:
	rm -rf build build-asan build-fuzz build-tsan build-wheel build-aarch64 dist
