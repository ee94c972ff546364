#!/usr/bin/env bash
# Fuzzes the C scanner, under ASan and UBSan, and the checkpoint reader.
# Usage: fuzz/run.sh [SECONDS]. Needs clang with libFuzzer, and guarded_bert in $PYTHON.
set -euo pipefail
seconds=${1:-60}
python=${PYTHON:-python3}
here=$(cd "$(dirname "$0")" && pwd)
native=$here/../guarded_bert/storage/native
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

clang -g -O1 -Wall -Wextra -Werror -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  -I"$native" "$here/scanner_fuzzer.c" "$native"/{scanner,varints,varints_avx2,crc32c}.c \
  -o "$work/fuzzer"
mkdir "$work/corpus"
"$python" "$here/scanner_seeds.py" "$work/corpus"
if ! "$work/fuzzer" -seed=1 -max_total_time="$seconds" "$work/corpus" 2>"$work/log"; then
  tail -n 60 "$work/log"
  exit 1
fi
tail -n 1 "$work/log"
"$python" "$here/checkpoint_fuzzer.py" "$seconds"
