name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:${{ matrix.python }}-bookworm # Debian packages Chromium; Ubuntu has a snap.
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update && apt-get install -y --no-install-recommends chromium firefox-esr npm libgl1 libegl1 libusb-1.0-0
      # The tests that need the reference data skip here, as it may not be redistributed.
      - run: make lint test
      - if: matrix.python == '3.11'
        uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
