# Several benchmarks, too short for their times to mean anything. They fail on a wrong answer.
for name in paddle33 paddle26 peers; do peer "$name"; done
benchmark() {
  python -m benchmarks "$@" --rounds 1 --seconds 0.01 --threads 1 \
    --envs "$scratch" --work "$scratch/work" --out "$scratch/results"
}
benchmark model examples/shapes --shape x=1,3,64,64 --engines oarlock,paddle33
benchmark serve-soak --count 200
if has_corpus "the benchmarks on published models"; then
  benchmark suite rec --corpus "$corpus"
  benchmark drop --count 4 --corpus "$corpus"
fi
