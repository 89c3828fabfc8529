Global:
  model_name: shapes
PreProcess:
  transform_ops:
  - ResizeImage:
      size: [32, 32]
  - NormalizeImage:
      channel_num: 3
      mean: [0.485, 0.456, 0.406]
      std: [0.229, 0.224, 0.225]
      order: ''
      scale: 0.00392156862745098
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 3
    label_list:
    - red circle
    - red square
    - red triangle
    - red cross
    - green circle
    - green square
    - green triangle
    - green cross
    - blue circle
    - blue square
    - blue triangle
    - blue cross
