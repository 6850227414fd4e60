prompt: [prompts/*.md]
skill: [skills/**]
code: [src/**]
