name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - run: python3 -m venv built && built/bin/pip install dist/*.tar.gz && built/bin/python -c "import matchdown"
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2014"
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
      - run: python -m pip install uv
      # With --no-build, a dependency that has no wheel fails at once, and is never compiled.
      - name: Run all tests on the oldest Python
        run: |
          uv venv --python 3.14
          uv pip install --no-build dist/*.whl --requirement pyproject.toml --extra itk --extra zarr --group test
          uv run --no-project pytest --quiet tests
      # The peers of the other tests, such as scikit-image, get wheels for a new Python late.
      - name: Run the core's tests on the newest Python
        run: |
          uv venv --clear --python 3.15
          uv pip install --no-build dist/*.whl pytest scipy
          uv run --no-project pytest --quiet tests/api/test_downsample.py tests/api/test_repair.py
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  site:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make docs
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, sdist, wheel, site]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for PyPI's trusted publishing
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: "{sdist,wheel-*}"
          path: dist
          merge-multiple: true
      - name: Check that the tag names this version
        run: test -f "dist/matchdown-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1

  # The site describes the version on PyPI. In the repository's settings, Pages must have GitHub Actions as
  # its source, and the environment github-pages must allow the tags v*.
  publish-site:
    needs: publish
    runs-on: ubuntu-24.04
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    permissions:
      pages: write
      id-token: write
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
