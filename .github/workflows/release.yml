# Pushing a tag such as v0.2.0 makes a draft release with a binary and a wheel for each platform.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The binaries need at least the glibc of the system that built them.
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
          pip install 'maturin>=1.8,<2'
      - name: Build the wheel
        run: maturin build --locked --profile dist --target "$TARGET" --out dist
      - name: Try it, and check its version against the tag
        run: |
          pip install dist/*.whl
          test "$(rollbook --version)" = "rollbook ${GITHUB_REF_NAME#v}"
          rollbook eval arithmetic -m sim/demo --db "$RUNNER_TEMP/try.db"
      - name: Pack the binary
        run: |
          name="rollbook-$GITHUB_REF_NAME-$TARGET"
          mkdir "$name"
          cp "target/$TARGET/dist/rollbook" CHANGELOG.md LICENSE README.md "$name/"
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz *.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "CHANGELOG.md lists the changes and the upgrade steps." ./*.tar.gz ./*.whl SHA256SUMS
