root: true
env: { browser: true, es6: true }
parserOptions: { ecmaVersion: 2019 }
extends: eslint:recommended
rules:
  # The files share one scope, which tsc sees whole.
  no-undef: off
  no-unused-vars: [error, { vars: local }]
  # Names and tags stay text.
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
    - { object: document, property: write }
  eqeqeq: error
  no-shadow: error
  no-var: error
  prefer-const: error
  max-len: [error, 100]
  quotes: [error, double, { avoidEscape: true }]
  semi: error
  strict: [error, global]
