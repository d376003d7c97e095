# Each target first installs what it lacks, and says so. ARGS passes flags:
#   make run ARGS="--nodes 3"
#   make bench ARGS="--only cached --runs 3"

# scripts/setup installs Rust and etcd without touching the shell's profile.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/terse
CARGO := PATH="$(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(CACHE)/etcd/bin:$$PATH" cargo

.PHONY: build run test lint bench setup
.NOTPARALLEL:

build: setup
	$(CARGO) build --release --workspace --locked

run: setup
	$(CARGO) run --release --locked --bin terse -- dev $(ARGS)

test: setup
	$(CARGO) test --workspace --locked $(ARGS)

lint: setup
	@scripts/setup linters
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- --deny warnings

bench: build
	@scripts/setup baselines
	$(CARGO) run --release --locked --bin terse-bench -- compare $(ARGS)

setup:
	@scripts/setup toolchain rocksdb
